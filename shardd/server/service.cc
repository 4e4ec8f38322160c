#include "shardd/server/service.h"

#include <algorithm>
#include <ranges>
#include <thread>

#include "shardd/checkpoint/checkpoint.h"
#include "shardd/client/chunks.h"
#include "shardd/format/byte_planes.h"
#include "shardd/server/calls.h"
#include "shardd/server/session.h"
#include "shardd/server/sources.h"

namespace shardd {
namespace {

using ReadStream = grpc::ServerReaderWriter<v1::ReadReply, v1::ReadRequest>;

Catalog::IsWanted UntilCancelled(const grpc::ServerContext* context) {
  return [context] { return !context->IsCancelled(); };
}

// `tensor` is null unless the bytes are to be compressed.
template <typename Send>
bool SendChunks(const RamTier::Lease& lease, const Tensor* tensor, const Send& send) {
  const size_t element_bytes = tensor != nullptr ? ElementBytes(tensor->dtype) : 0;
  return std::ranges::all_of(lease->bytes() | std::views::chunk(kChunkBytes), [&](auto piece) {
    v1::Chunk chunk;
    PackChunk(piece, element_bytes, lease, chunk);
    return send(std::move(chunk));
  });
}

void SendAnswers(Session& session, ReadStream& stream) {
  while (const std::optional<Session::Answer> answer = session.NextAnswer()) {
    const auto send = [&](v1::Chunk chunk) {
      v1::ReadReply reply = answer->ToReply();
      *reply.mutable_chunk() = std::move(chunk);
      return stream.Write(reply);
    };
    const auto* lease = std::get_if<RamTier::Lease>(&answer->value);
    if (!(lease != nullptr ? SendChunks(*lease, answer->to_compress, send)
                           : stream.Write(answer->ToReply())))
      break;
  }
  session.Close();
}

Range CheckedRange(const v1::RangeRequest& request, const Model& model) {
  const Range range{
      .tensor = request.tensor(), .offset = request.offset(), .length = request.length()};
  CheckRange(model.manifest(), range);
  return range;
}

bool IsAskedFor(const SmallFile& file, const v1::OpenRequest& request) {
  return request.all_files() || std::ranges::contains(request.files(), file.name);
}

}  // namespace

grpc::Status Service::Status(grpc::ServerContext* context, const v1::StatusRequest* request,
                             v1::StatusReply* reply) {
  return Answer(gate_, *context, [&](const Caller&) { *reply = node_.Status(*request); });
}

grpc::Status Service::List(grpc::ServerContext* context, const v1::ListRequest* /*request*/,
                           v1::ListReply* reply) {
  return Answer(gate_, *context,
                [&](const Caller&) { *reply = node_.catalog().List(UntilCancelled(context)); });
}

grpc::Status Service::Open(grpc::ServerContext* context, const v1::OpenRequest* request,
                           v1::OpenReply* reply) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    if (request->has_source()) {
      OpenSource(*request, caller, *reply);
      return;
    }
    Catalog& catalog = node_.catalog();
    const Catalog::IsWanted is_wanted = UntilCancelled(context);
    const auto [id, notice] = request->has_id()
                                  ? Catalog::Resolved{.id = Digest::FromBytes(request->id())}
                                  : catalog.Resolve(request->name(), is_wanted);
    reply->set_id(id.Bytes());
    reply->set_notice(notice);
    if (!request->without_manifest()) reply->set_manifest(catalog.ReadManifest(id, is_wanted));
    if (request->files().empty() && !request->all_files()) return;
    const std::shared_ptr<const Model> model = catalog.Load(id, is_wanted);
    for (const SmallFile& file : model->manifest().files) {
      if (IsAskedFor(file, *request))
        (*reply->mutable_files())[file.name] = catalog.ReadSmallFile(model, file, is_wanted);
    }
  });
}

void Service::OpenSource(const v1::OpenRequest& request, const Caller& caller,
                         v1::OpenReply& reply) {
  const auto fill = [&](const Digest& id, const Manifest& manifest, const auto& read_file) {
    reply.set_id(id.Bytes());
    reply.set_manifest(manifest.Serialize());
    for (const SmallFile& file : manifest.files) {
      if (IsAskedFor(file, request)) (*reply.mutable_files())[file.name] = read_file(file);
    }
  };
  if (request.source().has_hub()) {
    const Checkpoint checkpoint = Checkpoint::Read(*Sources(caller, {}).Open(request.source()));
    fill({}, checkpoint.manifest, [&](auto& file) { return checkpoint.small_files.at(file.name); });
    return;
  }
  if (caller.rights != Rights::kParent) {
    Fail(ErrorCode::kDenied, "a shared daemon reads no folder in place: use a private daemon");
  }
  const std::shared_ptr<const Model> model = node_.catalog().OpenFolder(request.source().folder());
  fill(model->id(), model->manifest(), [&](auto& file) { return model->ReadSmallFile(file); });
}

grpc::Status Service::Read(grpc::ServerContext* context, ReadStream* stream) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    Session session(node_.ram(),
                    [&](const Digest& id) { return node_.Attach(id, caller.name, "gRPC"); });
    const std::jthread sender([&] { SendAnswers(session, *stream); });
    for (v1::ReadRequest request; stream->Read(&request);) {
      for (v1::Fetch& fetch : *request.mutable_fetch()) fetch.clear_keep();
      session.Handle(request);
    }
    if (context->IsCancelled()) {
      session.Close();
    } else {
      session.Finish();
    }
  });
}

grpc::Status Service::Relay(grpc::ServerContext* context, const v1::RangeRequest* request,
                            grpc::ServerWriter<v1::Chunk>* chunks) {
  return Answer(gate_, *context, [&](const Caller&) {
    constexpr std::chrono::seconds kHeartbeat(1);
    const auto model =
        node_.catalog().HoldAWhile(Digest::FromBytes(request->model()), UntilCancelled(context));
    const Range range = CheckedRange(*request, *model);
    const auto beat = [&] {
      if (!chunks->Write({})) Fail(ErrorCode::kUnavailable, "the caller has gone");
    };
    while (!relays_->try_acquire_for(kHeartbeat)) beat();
    const std::shared_ptr<void> turn(nullptr, [relays = relays_](void*) { relays->release(); });
    const auto arrival = std::make_shared<Queue<std::expected<RamTier::Lease, Error>>>();
    node_.ram().Acquire(
        model, range, /*keep=*/false,
        [arrival, turn](auto lease) { arrival->Push(std::move(lease)); }, RamTier::Purpose::kRelay);
    std::optional<std::expected<RamTier::Lease, Error>> lease;
    while (!(lease = arrival->PopWithin(kHeartbeat))) beat();
    if (!*lease) throw Error(lease->error());
    SendChunks(**lease, request->compress() ? &model->manifest().tensors[range.tensor] : nullptr,
               [&](const v1::Chunk& chunk) { return chunks->Write(chunk); });
  });
}

grpc::Status Service::Checksums(grpc::ServerContext* context, const v1::RangeRequest* request,
                                v1::ChecksumList* reply) {
  return Answer(gate_, *context, [&](const Caller&) {
    const auto model =
        node_.catalog().HoldAWhile(Digest::FromBytes(request->model()), UntilCancelled(context));
    const Range range = CheckedRange(*request, *model);
    const std::vector<uint64_t> checksums =
        model->ReadChecksums(Extent::Around(model->manifest().tensors[range.tensor], range).blocks);
    reply->mutable_checksums()->Assign(checksums.begin(), checksums.end());
  });
}

grpc::Status Service::Holdings(grpc::ServerContext* context, const v1::HoldingsRequest* request,
                               v1::HoldingsReply* reply) {
  return Answer(gate_, *context, [&](const Caller&) {
    const auto model =
        node_.catalog().HoldAWhile(Digest::FromBytes(request->model()), UntilCancelled(context));
    reply->set_node_id(node_.id());
    reply->set_whole_tensors(node_.WholeTensors(model->manifest()));
  });
}

}  // namespace shardd
