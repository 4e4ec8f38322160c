#include "shardd/checkpoint/checkpoint.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "shardd/base/error.h"
#include "shardd/base/parallel.h"
#include "shardd/base/utf8.h"
#include "shardd/checkpoint/airllm_split.h"
#include "shardd/checkpoint/model_config.h"
#include "shardd/checkpoint/small_files.h"
#include "shardd/checkpoint/split_check.h"
#include "shardd/checkpoint/torch_file.h"
#include "shardd/checkpoint/weight_files.h"
#include "shardd/format/blocks.h"

namespace shardd {
namespace {

constexpr uint64_t kPieceBytes = 32 * kBlockBytes;

std::vector<FileTensors> ReadHeaders(const Source& source, const WeightFiles& weights) {
  constexpr size_t kThreads = 4;
  const std::vector<std::string>& files = weights.index.files;
  std::vector<FileTensors> headers(files.size());
  std::atomic<size_t> count = 0;
  ForEachInParallel(files.size(), kThreads, [&](size_t i) {
    const std::string file = CheckUtf8(files[i], "the file name");
    const auto read = [&](uint64_t at, size_t length) { return source.Read(file, at, length); };
    const uint64_t size = source.Size(file);
    headers[i] = InContext(file, [&] {
      return weights.is_torch && !file.ends_with(".safetensors")
                 ? ReadTorchFile(size, read)
                 : FileTensors{.entries = ReadSafetensorsHeader(size, read)};
    });
    CheckTensorCount(count += headers[i].entries.size());
  });
  return headers;
}

// Where a tensor is in several files, the index decides. One that it omits is taken all the same,
// as transformers takes it.
void TakeTensors(std::vector<FileTensors> headers, WeightIndex index, Checkpoint& checkpoint) {
  std::vector<Tensor>& tensors = checkpoint.manifest.tensors;
  size_t count = 0;
  for (const FileTensors& header : headers) count += header.entries.size();
  tensors.reserve(count);  // So `unlisted` can point into it.
  std::unordered_map<std::string_view, size_t> unlisted;
  size_t listed = 0;
  for (size_t i = 0; i < headers.size(); ++i) {
    const std::string& file = index.files[i];
    const Digest key = Digest::Of(file);
    checkpoint.weight_files[key] = file;
    FileTensors header = std::move(headers[i]);
    for (TensorEntry& entry : header.entries) {
      const auto place = index.file_of_tensor.find(entry.name);
      if (place != index.file_of_tensor.end() && place->second != i) {
        checkpoint.partly_used.insert(file);
        continue;
      }
      checkpoint.strided.insert(header.strided.extract(entry.name));
      Tensor& tensor = tensors.emplace_back();
      static_cast<TensorEntry&>(tensor) = std::move(entry);
      tensor.object = key;
      if (place != index.file_of_tensor.end()) {
        ++listed;
      } else if (const auto [first, is_new] = unlisted.emplace(tensor.name, i); !is_new) {
        Fail(ErrorCode::kInvalid, "tensor {} is in both {} and {}: remove the one that is stale",
             tensor.name, index.files[first->second], file);
      }
    }
  }
  if (listed < index.file_of_tensor.size()) {
    for (const Tensor& tensor : tensors) index.file_of_tensor.erase(tensor.name);
    const auto& [tensor, file] = *std::ranges::min_element(index.file_of_tensor);
    Fail(ErrorCode::kNotFound, "tensor {} is missing from {}, where {} puts it", tensor,
         index.files[file], index.name);
  }
  if (tensors.empty()) Fail(ErrorCode::kInvalid, "the weight files hold no tensors");
}

Checkpoint Assemble(const Source& source, WeightFiles weights, const Source& described_by) {
  if (!HasConfig(described_by)) {
    Fail(ErrorCode::kNotFound,
         "there is no {} in {}: `shardctl import --config-from` takes it from another folder or "
         "from the Hub",
         kConfigFile, described_by.Origin());
  }
  Checkpoint checkpoint;
  checkpoint.manifest.origin = source.Origin();
  std::vector<FileTensors> headers = ReadHeaders(source, weights);
  TakeTensors(std::move(headers), std::move(weights.index), checkpoint);
  checkpoint.manifest.GroupIntoShards();
  checkpoint.small_files = ReadSmallFiles(described_by);
  for (const auto& [name, content] : checkpoint.small_files) {
    checkpoint.manifest.files.push_back(
        {.name = name, .object = Digest::Of(content), .size = content.size()});
  }
  // Weights that were saved together with their config are taken at their word.
  if (weights.is_airllm_split || &described_by != &source) {
    const ModelConfig config(checkpoint.small_files, described_by.Origin());
    if (weights.is_airllm_split) CheckSplit(config, described_by, checkpoint);
    config.CheckShapes(checkpoint.manifest.tensors);
  }
  return checkpoint;
}

WeightFiles FindWeightsOrPointToSplit(const Folder& folder) {
  try {
    return WeightFiles::Find(folder);
  } catch (const Error& error) {
    const std::optional<Path> split = FindSplitIn(folder);
    if (error.code() != ErrorCode::kNotFound || !split) throw;
    Fail(error.code(), "{}, but AirLLM left a split of the weights: use {}", error.what(),
         split->native());
  }
}

}  // namespace

void ReadInPieces(const File& file, uint64_t offset, uint64_t size, const PieceListener& listener) {
  thread_local std::vector<std::byte> buffer(kPieceBytes);
  for (uint64_t done = 0; done < size; done += kPieceBytes) {
    const auto piece = std::span(buffer).first(std::min(kPieceBytes, size - done));
    file.Read(offset + done, piece);
    listener(done, piece);
  }
}

Checkpoint Checkpoint::Read(const Source& source) {
  return InContext(source.Origin(),
                   [&] { return Assemble(source, WeightFiles::Find(source), source); });
}

Checkpoint Checkpoint::Read(const Folder& folder, const Source* config_from) {
  return InContext(folder.Origin(), [&] {
    WeightFiles weights = FindWeightsOrPointToSplit(folder);
    if (config_from == nullptr && weights.is_airllm_split && !HasConfig(folder)) {
      if (const auto above = FolderAbove(folder)) {
        return Assemble(folder, std::move(weights), Folder(*above));
      }
    }
    return Assemble(folder, std::move(weights), config_from != nullptr ? *config_from : folder);
  });
}

bool Checkpoint::IsContiguous(const Tensor& tensor) const { return !strided.contains(tensor.name); }

void Checkpoint::ReadTensor(const File& file, const Tensor& tensor,
                            const PieceListener& listener) const {
  if (IsContiguous(tensor)) {
    ReadInPieces(file, tensor.offset, tensor.size, listener);
    return;
  }
  std::vector<std::byte> piece;
  uint64_t done = 0;
  ReadStrided(file, tensor.offset, strided.at(tensor.name), [&](std::span<const std::byte> slab) {
    while (!slab.empty()) {
      const size_t taken = std::min(slab.size(), kPieceBytes - piece.size());
      piece.append_range(slab.first(taken));
      slab = slab.subspan(taken);
      if (piece.size() == kPieceBytes || done + piece.size() == tensor.size) {
        listener(done, piece);
        done += piece.size();
        piece.clear();
      }
    }
  });
}

std::vector<std::string> CheckpointFiles(const Source& source) {
  const WeightFiles weights = InContext(source.Origin(), [&] { return WeightFiles::Find(source); });
  std::set<std::string> needed(std::from_range, weights.index.files);
  needed.insert_range(weights.companions);
  if (!HasConfig(source)) {
    Fail(ErrorCode::kNotFound, "{}: there is no {} beside the weights", source.Origin(),
         kConfigFile);
  }
  std::vector<std::string> files = source.Names();
  std::erase_if(files,
                [&](const auto& name) { return !needed.contains(name) && !IsSmallFile(name); });
  return files;
}

}  // namespace shardd
