#include "shardd/client/export.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "shardd/base/error.h"
#include "shardd/base/file_system.h"
#include "shardd/base/json.h"
#include "shardd/client/tile_stream.h"
#include "shardd/format/tiles.h"

namespace shardd {
namespace {

using FileOfTensors = std::vector<uint32_t>;

std::vector<FileOfTensors> Divide(const Manifest& manifest, uint64_t largest) {
  constexpr size_t kMostInFile = 100'000;  // Keeps a header far below the format's limit.
  std::vector<FileOfTensors> files;
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < manifest.tensors.size(); ++i) {
    bytes += manifest.tensors[i].size;
    if (files.empty() || bytes > largest || files.back().size() == kMostInFile) {
      files.emplace_back();
      bytes = manifest.tensors[i].size;
    }
    files.back().push_back(i);
  }
  // Sizes that are multiples of 8 go first, then of 4 and of 2, so that every tensor is aligned.
  for (FileOfTensors& file : files) {
    std::ranges::stable_sort(file, std::greater(), [&](uint32_t i) {
      return std::countr_zero(manifest.tensors[i].size | 8);
    });
  }
  return files;
}

std::unique_ptr<TileStream> StreamOf(const Daemon& daemon, const OpenedModel& model,
                                     const std::vector<FileOfTensors>& files) {
  std::vector<TileStream::Tile> tiles;
  for (const uint32_t tensor : files | std::views::join) {
    const uint64_t size = model.manifest.tensors[tensor].size;
    for (uint64_t offset = 0; offset < size; offset += kTileBytes) {
      tiles.push_back({.range = {tensor, offset, std::min(kTileBytes, size - offset)}});
    }
  }
  const std::vector<size_t> order(std::from_range, std::views::iota(0UZ, tiles.size()));
  const auto window = [](uint64_t count) {
    return TileStream::kCopyWindow + (count * LeaseCost(kTileBytes));
  };
  auto stream = std::make_unique<TileStream>(
      daemon.OpenChannel(model.id, {.least = window(1), .wanted = window(8)}), std::move(tiles));
  stream->Schedule(order);
  return stream;
}

void PrepareTarget(FileSystem& file_system, const Path& folder, uint64_t bytes) {
  for (const std::string& name : file_system.List(folder)) {
    if (!name.starts_with('.') && name != "lost+found") {
      Fail(ErrorCode::kExists, "{} already holds {}: name an empty folder", folder.native(), name);
    }
  }
  // An export that was killed leaves its weights there, where nobody would see them.
  for (const std::string& name : file_system.List(folder)) {
    if (name.starts_with(".pending-")) file_system.Discard(folder / name);
  }
  if (const uint64_t room = file_system.FreeSpace(folder); room < bytes) {
    Fail(ErrorCode::kExhausted, "the model needs {}, and {} has {} free", FormatSize(bytes),
         folder.native(), FormatSize(room));
  }
}

}  // namespace

std::vector<std::string> Export(const Daemon& daemon, const OpenedModel& model, const Path& folder,
                                const ExportOptions& options) {
  const Manifest& manifest = model.manifest;
  FileSystem& file_system = FileSystem::Real();
  file_system.CreateFolders(folder);
  PrepareTarget(file_system, folder, BytesOf(manifest.tensors));
  const TemporaryFolder unfinished(file_system, folder);
  std::vector<std::string> names;
  const auto write = [&](const std::string& name, const auto& fill) {
    PendingFile file(file_system, unfinished.path());
    fill(file);
    file.Publish(unfinished.path() / name);
    names.push_back(name);
  };

  const std::vector<FileOfTensors> files = Divide(manifest, options.largest_file);
  const std::unique_ptr<TileStream> stream = StreamOf(daemon, model, files);
  ProgressCounter progress("exporting", BytesOf(manifest.tensors), options.listener);
  Json index = {{"metadata", {{"total_size", BytesOf(manifest.tensors)}}}};
  for (const auto& [number, tensors] : files | std::views::enumerate) {
    const std::string name = files.size() == 1 ? "model.safetensors"
                                               : std::format("model-{:05}-of-{:05}.safetensors",
                                                             number + 1, files.size());
    std::vector<TensorEntry> entries;
    entries.reserve(tensors.size());
    for (const uint32_t tensor : tensors) entries.push_back(manifest.tensors[tensor]);
    write(name, [&](const PendingFile& file) {
      file.Write(0, LayOutSafetensors(entries));
      for (const TensorEntry& entry : entries) {
        index["weight_map"][entry.name] = name;
        for (uint64_t done = 0; done < entry.size; done += kTileBytes) {
          const Lease tile = stream->Next();
          file.Write(entry.offset + done, tile->bytes);
          file.StartWriteBack();
          progress.Add(tile->bytes.size());
        }
      }
    });
  }
  if (files.size() > 1) {
    write("model.safetensors.index.json", [&](auto& file) { file.Write(0, index.dump(2) + "\n"); });
  }
  for (const auto& small : model.files) {
    write(small.first, [&](const PendingFile& file) { file.Write(0, small.second); });
  }

  std::ranges::stable_partition(names, [](const auto& name) { return name != "config.json"; });
  for (const std::string& name : names) file_system.Rename(unfinished.path() / name, folder / name);
  file_system.SyncFolder(folder);
  return names;
}

}  // namespace shardd
