// Puts a checkpoint into a store: objects first, then the manifest, then the name. An import that
// fails or is killed leaves the model whole or absent. It never changes its source.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/progress.h"
#include "shardd/checkpoint/hub.h"
#include "shardd/format/reports.h"
#include "shardd/store/store.h"

namespace shardd {

struct ImportOptions {
  std::string name;
  // Allows the name to move from a model with other content.
  bool replace = false;
  // Where the store may already keep the shard with this digest. Its bytes are checked before they
  // are relied on. It is called from several threads.
  std::function<std::optional<std::vector<Tensor>>(const Digest&)> find_shard = [](const Digest&) {
    return std::nullopt;
  };
  ProgressListener listener = [](const Progress&) {};
};

ImportReport ImportFolder(const Store& store, const Path& folder, const ImportOptions& options);
ImportReport ImportFromHub(const Store& store, const HubRepository& repository,
                           const ImportOptions& options);

}  // namespace shardd
