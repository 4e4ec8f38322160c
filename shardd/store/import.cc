#include "shardd/store/import.h"

#include <ranges>

#include "shardd/format/names.h"
#include "shardd/format/summary.h"
#include "shardd/store/importer.h"
#include "shardd/store/move.h"
#include "shardd/store/move_record.h"
#include "shardd/store/room.h"
#include "shardd/store/verify.h"
#include "shardd/store/workspace.h"

namespace shardd {
namespace {

void CheckOptions(const ImportOptions& options) {
  CheckModelName(options.name);
  if (options.compress && options.mode == ImportMode::kLink) {
    Fail(ErrorCode::kUsage, "--compress writes new files, so it cannot go with --mode link");
  }
}

// Gives `work` a folder on the store's file system. A dry run leaves no trace, and makes no store.
template <typename Work>
v1::ImportReport InWorkspace(const Store& store, const std::string& job,
                             const ImportOptions& options, const Work& work) {
  if (options.dry_run) {
    if (exists(store.root())) store.CheckIsOnlyAStore();
    Path parent = store.root() / Store::kTemporary;
    while (!exists(parent)) parent = parent.parent_path();
    return work(TemporaryFolder(store.file_system(), parent).path());
  }
  store.Create();
  Workspace workspace(store, job);
  try {
    v1::ImportReport report = work(workspace.path());
    workspace.Discard();
    return report;
  } catch (const NoRoom&) {
    throw;
  } catch (const Error& error) {
    // What filled a shared disk must not stay there.
    if (error.code() == ErrorCode::kExhausted) workspace.Discard();
    throw;
  }
}

bool IsSound(const v1::VerifyReport& report) {
  return report.models_size() == 1 && report.models(0).problems().empty();
}

// A model of this name that came from `origin`, and that is whole.
std::optional<v1::ImportReport> FindImported(const Store& store, const std::string& origin,
                                             const ImportOptions& options) {
  try {
    const Digest id = Names(store).Get(options.name).id;
    const Manifest manifest = store.ReadManifest(id);
    const bool is_borrowed =
        std::ranges::any_of(manifest.objects | std::views::values,
                            [](auto& o) { return o.link == Object::Link::kPlainFile; });
    if (manifest.origin != origin || is_borrowed ||
        !IsSound(Verify(store, {options.name}, options.listener))) {
      return std::nullopt;
    }
    v1::ImportReport report;
    *report.mutable_model() = Summarize(options.name, id, manifest);
    report.set_bytes_deduplicated(BytesOf(manifest.tensors));
    return report;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable) throw;
    return std::nullopt;
  }
}

Folder OpenFolder(const Path& path) {
  const std::optional<HubSnapshot> snapshot = SnapshotAt(path, "");
  return Folder(snapshot ? snapshot->folder : path);
}

v1::ImportReport Import(const Store& store, const Folder& folder, const Checkpoint& checkpoint,
                        const ImportOptions& options) {
  return InWorkspace(store, folder.Origin(), options, [&](const Path& workspace) {
    return ImportCheckpoint(store, folder, checkpoint, workspace, options);
  });
}

}  // namespace

v1::ImportReport ImportFolder(const Store& store, const Path& folder,
                              const ImportOptions& options) {
  CheckOptions(options);
  const bool moves = options.mode == ImportMode::kMove;
  const Folder files = OpenFolder(folder);
  if (const std::optional<v1::Move> move = FindMove(store, files.Origin())) {
    if (!moves) {
      Fail(ErrorCode::kExists,
           "{} is partly moved into the store: finish with --mode move, or go back with --undo",
           folder.native());
    }
    return InWorkspace(store, files.Origin(), options, [&](const Path& workspace) {
      return FinishMove(store, *move, workspace, options);
    });
  }
  if (moves && access(files.Origin().c_str(), W_OK) != 0)
    FailSystem("move files out of", files.Origin());

  std::optional<Checkpoint> checkpoint;
  try {
    checkpoint = Checkpoint::Read(files, options.config_from);
  } catch (const Error& error) {
    // A move that is run again has no weights left to read.
    const bool may_be_done = moves && error.code() == ErrorCode::kNotFound;
    if (auto done = may_be_done ? FindImported(store, files.Origin(), options) : std::nullopt) {
      return *done;
    }
    throw;
  }
  if (const std::optional<HubSnapshot> snapshot = SnapshotAt(files.Origin(), "")) {
    checkpoint->manifest.origin = snapshot->id + "@" + snapshot->commit;
  }
  return Import(store, files, *checkpoint, options);
}

v1::ImportReport ImportFiles(const Store& store, const Folder& files,
                             const ImportOptions& options) {
  CheckOptions(options);
  if (FindMove(store, files.Origin())) {
    Fail(ErrorCode::kExists, "{} is partly moved into the store", files.Origin());
  }
  return Import(store, files, Checkpoint::Read(files, options.config_from), options);
}

v1::ImportReport ImportFromHub(const Store& store, const HubCheckpoint& hub,
                               const ImportOptions& options) {
  CheckOptions(options);
  if (options.mode == ImportMode::kMove) {
    Fail(ErrorCode::kUsage, "--mode move is for a folder, not a Hub id");
  }
  if (hub.is_restricted() && !options.share &&
      (options.is_served_to_others || store.audience().is_shared())) {
    Fail(ErrorCode::kDenied,
         "{} is gated or private, and others can read this store: import it with --share if its "
         "terms allow that",
         hub.Origin());
  }
  const bool is_cached = hub.BytesToDownload(std::nullopt) == 0;
  if (!is_cached && options.config_from == nullptr) {
    if (auto done = FindImported(store, hub.Origin(), options)) return *done;
  }
  return InWorkspace(store, hub.Origin(), options, [&](const Path& workspace) {
    const uint64_t bytes = hub.BytesToDownload(workspace);
    if (const uint64_t room = store.file_system().FreeSpace(workspace); room < bytes) {
      throw NoRoom(std::format("the download of {} needs {}, and {} has {} free", hub.Origin(),
                               FormatSize(bytes), store.root().native(), FormatSize(room)));
    }
    v1::ImportReport report;
    if (options.dry_run && !is_cached) {
      // What the store has of it cannot be known before it is hashed.
      *report.mutable_model() =
          Summarize(options.name, {}, Checkpoint::Read(hub.source()).manifest);
    } else {
      // Anyone could download it, however private the cache that has it.
      ImportOptions allowed = options;
      allowed.share |= hub.source().is_public();
      const Folder folder = hub.Fetch(store.file_system(), workspace, options.listener);
      report = ImportCheckpoint(store, folder, Checkpoint::Read(folder, options.config_from),
                                workspace, allowed);
    }
    report.set_bytes_downloaded(bytes);
    return report;
  });
}

v1::ImportReport UndoImport(const Store& store, const Path& folder,
                            const ProgressListener& listener) {
  const std::optional<v1::Move> move = FindMove(store, OpenFolder(folder).Origin());
  if (!move) {
    Fail(ErrorCode::kNotFound,
         "{} has no unfinished move: to get the weights of a finished one, use `shardctl export`",
         folder.native());
  }
  v1::ImportReport report;
  for (const std::string& path : UndoMove(store, *move, listener)) report.add_files_restored(path);
  return report;
}

}  // namespace shardd
