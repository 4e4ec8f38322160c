#include "shardd/checkpoint/hub_checkpoint.h"

#include <ranges>
#include <vector>

#include "shardd/base/parallel.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/checkpoint/hub_download.h"

namespace shardd {

HubCheckpoint::HubCheckpoint(const HubRequest& request) : source_(request) {
  const std::vector<std::string> names = CheckpointFiles(source_);
  // With some mirrors each size is a request.
  ForEachInParallel(names.size(), kParallelHubRequests, [&](size_t i) { source_.Size(names[i]); });
  for (const std::string& name : names) {
    if (const std::optional<Path> path = source_.CachedPath(name)) {
      cached_[name] = *path;
    } else {
      missing_[name] = source_.RepositoryFor(name).Describe(name);
    }
  }
}

uint64_t HubCheckpoint::BytesToDownload(const std::optional<Path>& downloads) const {
  uint64_t bytes = 0;
  for (const auto& [name, file] : missing_) {
    bytes += file.size - (downloads ? ResumableBytes(file, *downloads / name) : 0);
  }
  return bytes;
}

Folder HubCheckpoint::Fetch(FileSystem& file_system, const Path& downloads,
                            const ProgressListener& listener) const {
  const auto names = missing_ | std::views::keys | std::ranges::to<std::vector>();
  if (!names.empty()) {
    DownloadFiles(source_.RepositoryFor(names.front()), names, file_system, downloads, listener);
  }
  std::map<std::string, Path> files = cached_;
  for (const std::string& name : names) files[name] = downloads / name;
  return {Origin(), files};
}

std::unique_ptr<Source> OpenHubSource(const HubRequest& request) {
  return std::make_unique<HubSource>(request);
}

}  // namespace shardd
