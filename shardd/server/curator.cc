#include "shardd/server/curator.h"

#include "shardd/server/calls.h"
#include "shardd/server/sources.h"
#include "shardd/store/gc.h"
#include "shardd/store/import.h"
#include "shardd/store/verify.h"

namespace shardd {

grpc::Status Curator::Import(grpc::ServerContext* context, const v1::ImportRequest* request,
                             grpc::ServerWriter<v1::ImportEvent>* events) {
  return StreamProgress(gate_, *context, *events, [&](const Caller& caller, const auto& listener) {
    return RunImport(*request, caller, listener);
  });
}

grpc::Status Curator::Remove(grpc::ServerContext* context, const v1::NameRequest* request,
                             v1::NameReply* reply) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    const Actor actor{.user = caller.name, .force = request->force()};
    reply->set_id(Names(StoreToChange(caller)).Remove(request->name(), actor).Bytes());
    reply->set_name(request->name());
  });
}

grpc::Status Curator::Restore(grpc::ServerContext* context, const v1::NameRequest* request,
                              v1::NameReply* reply) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    const Actor actor{.user = caller.name, .force = request->force()};
    reply->set_id(Names(StoreToChange(caller)).Restore(request->name(), actor).Bytes());
    reply->set_name(request->name());
  });
}

grpc::Status Curator::Collect(grpc::ServerContext* context, const v1::CollectRequest* request,
                              v1::CollectReply* reply) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    const Duration grace =
        request->has_grace_seconds() ? DurationOf(request->grace_seconds()) : kDefaultGrace;
    *reply = CollectGarbage(StoreToChange(caller), grace, request->dry_run());
  });
}

grpc::Status Curator::Verify(grpc::ServerContext* context, const v1::VerifyRequest* request,
                             grpc::ServerWriter<v1::VerifyEvent>* events) {
  const auto verify = [&](const Caller& /*caller*/, const ProgressListener& listener) {
    const Store& store = node_.store();
    if (request->name().empty()) return shardd::Verify(store, Names(store).List(), listener);
    Names(store).Get(request->name());
    return shardd::Verify(store, {request->name()}, listener);
  };
  return StreamProgress(gate_, *context, *events, verify);
}

const Store& Curator::StoreToChange(const Caller& caller) const {
  caller.CheckMayChange();
  return node_.store();
}

v1::ImportReport Curator::RunImport(const v1::ImportRequest& request, const Caller& caller,
                                    const ProgressListener& listener) const {
  const Store& store = StoreToChange(caller);
  if (!v1::ImportRequest::Mode_IsValid(request.mode())) Fail(ErrorCode::kUsage, "no such mode");
  const Sources sources(caller, node_.inboxes());
  if (!v1::ImportRequest::Compression_IsValid(request.compression())) {
    Fail(ErrorCode::kUnsupported, "this daemon does not know that compression: upgrade it");
  }
  const std::unique_ptr<Source> config =
      request.has_config_from() ? sources.Open(request.config_from()) : nullptr;
  ImportOptions options{.name = request.name(),
                        .mode = static_cast<ImportMode>(request.mode()),
                        .compress = request.compression() == v1::ImportRequest::ZSTD,
                        .replace = request.replace(),
                        .actor = {.user = caller.name, .force = request.force()},
                        .share = request.share(),
                        .is_served_to_others = caller.user.id != geteuid(),
                        .dry_run = request.dry_run(),
                        .config_from = config.get(),
                        .listener = listener};
  const v1::Source& source = request.source();
  if (source.has_hub()) {
    if (request.undo()) Fail(ErrorCode::kUsage, "--undo is for a folder, not a Hub id");
    return ImportFromHub(store, HubCheckpoint(sources.Hub(source.hub())), options);
  }
  if (caller.rights == Rights::kParent) {
    return request.undo() ? UndoImport(store, source.folder(), listener)
                          : ImportFolder(store, source.folder(), options);
  }

  const Folder files = sources.Files(source.folder());
  if (request.undo() || options.mode == ImportMode::kLink || options.mode == ImportMode::kMove) {
    Fail(ErrorCode::kDenied,
         "a shared daemon only copies folders: to link or move one, import it "
         "on a host where you can write the store");
  }
  options.mode = ImportMode::kCopy;
  // Left to itself, an AirLLM split would look in the folder above.
  if (!config) options.config_from = &files;
  return ImportFiles(store, files, options);
}

}  // namespace shardd
