#include "shardd/checkpoint/airllm_split.h"

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/checkpoint/small_files.h"

namespace shardd {
namespace {

// A checkpoint that was gathered from several places, as one from the Hub is, has none.
std::optional<Path> PlaceOf(const Folder& folder) {
  const Path place = folder.Origin();
  const auto is_there = [&](const auto& name) { return folder.PathOf(name) == place / name; };
  return std::ranges::all_of(folder.Names(), is_there) ? std::optional(place) : std::nullopt;
}

}  // namespace

bool LooksLikeSplit(const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [](const std::string& name) {
    return NameMatches(name, {"*.layers.[0-9]*.safetensors*", "transformer.h.[0-9]*.safetensors*",
                              "*.embed_tokens.safetensors*", "*.mlx.npz"});
  });
}

SplitFiles SplitFiles::Of(const std::vector<std::string>& names) {
  const auto has = [&](const std::string& name) { return std::ranges::binary_search(names, name); };
  SplitFiles files;
  for (const std::string& name : names) {
    if (NameMatches(name, {"*.mlx.npz"})) {
      Fail(ErrorCode::kUnsupported, "{} is from a split for macOS: import the original model",
           name);
    }
    if (NameMatches(name, {"*.mmap", "*.mmap.json", "*.mmap.done"})) {
      Fail(ErrorCode::kUnsupported,
           "{} is from AirLLM's n-gram table, which has lost its tensors' names: import the "
           "original model",
           name);
    }
    if (NameMatches(name, {"*.mmap.tmp"})) {
      Fail(ErrorCode::kCorrupt, "{} is an n-gram table that AirLLM did not finish", name);
    }
    if (NameMatches(name, {"*.safetensors"})) files.modules.push_back(name);
    if (NameMatches(name, {"*.safetensors.done"})) {
      files.markers.push_back(name);
      const std::string module = Path(name).stem();
      if (!has(module))
        Fail(ErrorCode::kNotFound, "{} is missing, though {} is there", module, name);
    }
  }
  // The oldest splits have no markers at all.
  for (const std::string& module : files.modules) {
    if (!files.markers.empty() && !has(module + ".done")) {
      Fail(ErrorCode::kCorrupt, "there is no {}.done, so AirLLM did not finish writing that file",
           module);
    }
  }
  return files;
}

std::optional<Path> FindSplitIn(const Folder& folder) {
  const std::optional<Path> place = PlaceOf(folder);
  for (const char* name : {"splitted_model", "splitted_model.8bit", "splitted_model.4bit"}) {
    std::error_code ignored;
    if (place && is_directory(*place / name, ignored)) return *place / name;
  }
  return std::nullopt;
}

std::optional<Path> FolderAbove(const Folder& split) {
  return PlaceOf(split).transform([](const Path& place) { return weakly_canonical(place / ".."); });
}

}  // namespace shardd
