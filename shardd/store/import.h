// Puts a checkpoint into a store. An import that fails, is killed or loses power leaves the model
// whole or absent, and running it again goes on from what it had done. Only a move changes its
// source.
#pragma once

#include <functional>
#include <string>

#include "proto/store.pb.h"
#include "shardd/base/progress.h"
#include "shardd/checkpoint/hub_checkpoint.h"
#include "shardd/store/adoption.h"
#include "shardd/store/names.h"

namespace shardd {

// proto/store.proto describes most of these.
struct ImportOptions {
  std::string name;
  ImportMode mode = ImportMode::kAuto;
  bool compress = false;
  bool replace = false;
  Actor actor;
  bool share = false;
  // Whether others read the store through its daemon, whatever its own mode says.
  bool is_served_to_others = false;
  bool dry_run = false;
  const Source* config_from = nullptr;
  ProgressListener listener = [](const Progress&) {};
};

// `folder` has no symlink in its path. It may be a repository or a snapshot in a Hub cache.
v1::ImportReport ImportFolder(const Store& store, const Path& folder, const ImportOptions& options);
// For files that the caller has picked. It cannot move them.
v1::ImportReport ImportFiles(const Store& store, const Folder& files, const ImportOptions& options);
v1::ImportReport ImportFromHub(const Store& store, const HubCheckpoint& hub,
                               const ImportOptions& options);

// Puts back the files that an unfinished move has taken from `folder`.
v1::ImportReport UndoImport(const Store& store, const Path& folder,
                            const ProgressListener& listener);

}  // namespace shardd
