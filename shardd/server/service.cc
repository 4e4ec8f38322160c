#include "shardd/server/service.h"

#include <algorithm>
#include <ranges>
#include <thread>

#include "shardd/base/checksum.h"
#include "shardd/base/version.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/server/calls.h"
#include "shardd/server/session.h"

namespace shardd {
namespace {

using ReadStream = grpc::ServerReaderWriter<v1::ReadReply, v1::ReadRequest>;

// Each chunk borrows its bytes from the arena, and holds the lease until gRPC has sent them.
bool SendChunks(ReadStream& stream, uint64_t id, const RamTier::Lease& lease) {
  constexpr size_t kChunkBytes = kMiB;
  for (const auto piece : lease->bytes() | std::views::chunk(kChunkBytes)) {
    v1::ReadReply reply;
    reply.set_id(id);
    reply.mutable_chunk()->set_checksum(Checksum(piece));
    reply.mutable_chunk()->set_data(absl::MakeCordFromExternal(
        {reinterpret_cast<const char*>(piece.data()), piece.size()}, [lease] {}));
    if (!stream.Write(reply)) return false;
  }
  return true;
}

void SendAnswers(Session& session, ReadStream& stream) {
  while (const std::optional<Session::Answer> answer = session.NextAnswer()) {
    const auto* lease = std::get_if<RamTier::Lease>(&answer->value);
    const bool sent =
        lease != nullptr ? SendChunks(stream, answer->id, *lease) : stream.Write(answer->ToReply());
    if (!sent) break;
  }
  session.Close();
}

}  // namespace

grpc::Status Service::Status(grpc::ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                             v1::StatusReply* reply) {
  return StatusOfCall([&] {
    reply->set_protocol(kProtocolVersion);
    reply->set_version(Version());
    if (catalog_.has_store()) {
      reply->set_store(catalog_.store().root().native());
      reply->set_store_id(catalog_.store().Id());
    }
    reply->set_reader(NameOf(read_method_));
    const RamTier::Usage usage = ram_.usage();
    reply->set_ram_capacity(usage.capacity);
    reply->set_ram_used(usage.used);
    reply->set_ram_leased(usage.leased);
    reply->set_ram_reserved(usage.reserved);
    reply->set_clients(usage.sessions);
    reply->set_leases(usage.leases);
    reply->set_bytes_served(usage.bytes_served);
    reply->set_bytes_read(usage.reads.bytes);
    reply->set_read_seconds(usage.reads.busy_seconds);
  });
}

grpc::Status Service::List(grpc::ServerContext* /*context*/, const v1::ListRequest* /*request*/,
                           v1::ListReply* reply) {
  return StatusOfCall([&] { *reply = catalog_.List(); });
}

grpc::Status Service::Open(grpc::ServerContext* /*context*/, const v1::OpenRequest* request,
                           v1::OpenReply* reply) {
  const auto fill = [&](const Digest& id, const Manifest& manifest, const auto& read_file) {
    reply->set_id(id.Bytes());

    for (const SmallFile& file : manifest.files) {
      if (request->all_files() || std::ranges::contains(request->files(), file.name)) {
        (*reply->mutable_files())[file.name] = read_file(file);
      }
    }
  };
  return StatusOfCall([&] {
    const v1::Source& source = request->source();
    if (source.has_folder() && caller_.rights != Rights::kParent) {
      Fail(ErrorCode::kDenied, "a shared daemon reads no folder in place: use a private daemon");
    }
    if (source.has_hub()) {
      const Checkpoint checkpoint = Checkpoint::Read(*sources_.Open(source));
      reply->set_manifest(checkpoint.manifest.Serialize());
      fill({}, checkpoint.manifest,
           [&](auto& file) { return checkpoint.small_files.at(file.name); });
      return;
    }
    const std::shared_ptr<const Model> model = source.has_folder()
                                                   ? catalog_.OpenFolder(source.folder())
                                                   : catalog_.OpenName(request->name());
    reply->set_manifest(model->ReadManifest());
    fill(model->id(), model->manifest(), [&](auto& file) { return model->ReadSmallFile(file); });
  });
}

grpc::Status Service::Read(grpc::ServerContext* context, ReadStream* stream) {
  return StatusOfCall([&] {
    Session session(ram_, [&](const Digest& id) { return catalog_.Hold(id); });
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

}  // namespace shardd
