#include "shardd/checkpoint/checkpoint.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/size.h"
#include "shardd/base/utf8.h"
#include "shardd/format/blocks.h"

namespace shardd {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr const char* kConfigFile = "config.json";

bool Matches(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return fnmatch(pattern, name.c_str(), FNM_PERIOD) == 0;
  });
}

bool IsSmallFile(const std::string& name) {
  return Matches(name, {"config.json", "generation_config.json", "tokenizer.json",
                        "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                        "chat_template.*", "vocab.*", "merges.txt", "tekken.json", "*.model",
                        "*.tiktoken", "*processor_config.json", "LICENSE*"});
}

std::string ReadSmallFile(const Source& source, const std::string& name) {
  constexpr uint64_t kLargest = 256 * kMiB;
  const uint64_t size = source.Size(name);
  if (size > kLargest) Fail(ErrorCode::kExhausted, "{} is over {}", name, FormatSize(kLargest));
  std::string content = source.Read(name, 0, size);
  if (content.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kInvalid, "{} is a Git LFS pointer: run `git lfs pull` there", name);
  }
  return content;
}

struct WeightFiles {
  std::set<std::string> names;
  std::map<std::string, std::string> file_of_tensor;  // From the index, if there is one.
};

WeightFiles ReadIndex(const Source& source, const std::vector<std::string>& names) {
  const Json index = ParseJsonObject(ReadSmallFile(source, kIndexFile), kIndexFile);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || !std::ranges::all_of(*map, &Json::is_string)) {
    Fail(ErrorCode::kInvalid, "{} has no weight_map from tensors to files", kIndexFile);
  }
  WeightFiles files{.file_of_tensor = *map};
  for (const std::string& file : files.file_of_tensor | std::views::values) {
    // Only listed names are ever opened, so an index cannot reach outside its folder.
    if (!std::ranges::binary_search(names, file)) {
      Fail(ErrorCode::kNotFound, "{} names {}, which is not there", kIndexFile, file);
    }
    files.names.insert(file);
  }
  return files;
}

[[noreturn]] void FailWithoutWeights(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const char* kind = nullptr;
    if (Matches(name, {"*.gguf"})) kind = "GGUF";
    if (Matches(name, {"adapter_model.*"})) kind = "an adapter, not a model";
    if (Matches(name, {"pytorch_model*.bin", "*.pth"})) kind = "a PyTorch pickle";
    if (kind != nullptr) {
      Fail(ErrorCode::kUnsupported, "{} is {}: a model's safetensors files are needed", name, kind);
    }
  }
  Fail(ErrorCode::kNotFound, "there is no .safetensors file");
}

// Prefers what transformers prefers: the single file, then the index.
WeightFiles FindWeightFiles(const Source& source) {
  const std::vector<std::string> names = source.Names();
  WeightFiles files;
  if (std::ranges::contains(names, kSingleFile)) {
    files.names = {kSingleFile};
  } else if (std::ranges::contains(names, kIndexFile)) {
    files = ReadIndex(source, names);
  } else {
    for (const std::string& name : names) {
      if (Matches(name, {"*.safetensors"}) && !Matches(name, {"adapter_*", "optimizer*"})) {
        files.names.insert(name);
      }
    }
  }
  if (files.names.empty()) FailWithoutWeights(names);
  if (!std::ranges::contains(names, kConfigFile)) {
    Fail(ErrorCode::kNotFound, "there is no {} beside the weights", kConfigFile);
  }
  return files;
}

void ReadHeaders(const Source& source, Checkpoint& checkpoint) {
  const WeightFiles files = FindWeightFiles(source);
  std::map<std::string, std::string> found_in;
  for (const std::string& file : files.names) {
    const Digest key = Digest::Of(CheckUtf8(file, "the file name"));
    checkpoint.weight_files[key] = file;
    const auto read = [&](uint64_t at, size_t length) { return source.Read(file, at, length); };
    const uint64_t size = source.Size(file);
    for (TensorEntry& entry : InContext(file, [&] { return ReadSafetensorsHeader(size, read); })) {
      const auto indexed = files.file_of_tensor.find(entry.name);
      if (indexed != files.file_of_tensor.end() && indexed->second != file) continue;
      if (const auto [first, is_new] = found_in.emplace(entry.name, file); !is_new) {
        Fail(ErrorCode::kInvalid, "tensor {} is in both {} and {}: remove the one that is stale",
             entry.name, first->second, file);
      }
      checkpoint.manifest.tensors.push_back({std::move(entry), Digest{}, key});
    }
  }
  for (const auto& [tensor, file] : files.file_of_tensor) {
    if (!found_in.contains(tensor)) {
      Fail(ErrorCode::kNotFound, "tensor {} is missing from {}, where {} puts it", tensor, file,
           kIndexFile);
    }
  }
  if (found_in.empty()) Fail(ErrorCode::kInvalid, "the safetensors files hold no tensors");
}

}  // namespace

void ReadInPieces(const File& file, uint64_t offset, uint64_t size, const PieceListener& listener) {
  constexpr uint64_t kPieceBytes = 32 * kBlockBytes;
  thread_local std::vector<std::byte> buffer(kPieceBytes);
  for (uint64_t done = 0; done < size; done += kPieceBytes) {
    const auto piece = std::span(buffer).first(std::min(kPieceBytes, size - done));
    file.Read(offset + done, piece);
    listener(done, piece);
  }
}

Checkpoint Checkpoint::Read(const Folder& folder, const Source* /*config_from*/) {
  return Read(folder);
}

bool Checkpoint::IsContiguous(const Tensor& /*tensor*/) const { return true; }

void Checkpoint::ReadTensor(const File& file, const Tensor& tensor,
                            const PieceListener& listener) const {
  ReadInPieces(file, tensor.offset, tensor.size, listener);
}

Checkpoint Checkpoint::Read(const Source& source) {
  return InContext(source.Origin(), [&] {
    Checkpoint checkpoint;
    checkpoint.manifest.origin = source.Origin();
    ReadHeaders(source, checkpoint);
    checkpoint.manifest.GroupIntoShards();
    for (const std::string& name : source.Names()) {
      if (!IsSmallFile(name)) continue;
      const std::string& content = checkpoint.small_files[name] = ReadSmallFile(source, name);
      checkpoint.manifest.files.push_back({.name = CheckUtf8(name, "the file name"),
                                           .object = Digest::Of(content),
                                           .size = content.size()});
    }
    return checkpoint;
  });
}

std::vector<std::string> CheckpointFiles(const Source& source) {
  const WeightFiles weights = InContext(source.Origin(), [&] { return FindWeightFiles(source); });
  std::vector<std::string> files = source.Names();
  std::erase_if(files, [&](const std::string& name) {
    const bool is_used_index = name == kIndexFile && !weights.file_of_tensor.empty();
    return !is_used_index && !weights.names.contains(name) && !IsSmallFile(name);
  });
  return files;
}

}  // namespace shardd
