// The folder that AirLLM makes of a model: <module>.safetensors for the embedding, each layer, the
// norm and the head, and an empty <module>.safetensors.done for each. Nothing in it says which
// model it is or that it is whole, and it may be the only copy that is left.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardd/checkpoint/folder.h"

namespace shardd {

// `names` are those of a folder's files, sorted.
bool LooksLikeSplit(const std::vector<std::string>& names);

struct SplitFiles {
  // Fails on an unfinished file, and on one in a format that cannot be imported.
  static SplitFiles Of(const std::vector<std::string>& names);

  std::vector<std::string> modules;
  std::vector<std::string> markers;
};

// The split that AirLLM made inside a checkpoint's folder.
std::optional<Path> FindSplitIn(const Folder& folder);
// Where the original checkpoint is, unless AirLLM was told to put its split elsewhere.
std::optional<Path> FolderAbove(const Folder& split);

}  // namespace shardd
