#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "shardd/base/file_system.h"
#include "shardd/base/progress.h"
#include "shardd/checkpoint/folder.h"
#include "shardd/checkpoint/hub_source.h"

namespace shardd {

// The files of one commit that an import needs: those in the caller's cache, and those to download.
class HubCheckpoint {
 public:
  // Pins the commit, as HubSource does. Fails if a file can be neither found nor downloaded.
  explicit HubCheckpoint(const HubRequest& request);

  // "org/name@commit".
  std::string Origin() const { return source_.Origin(); }
  const HubSource& source() const { return source_; }
  bool is_restricted() const { return source_.is_restricted(); }

  // Less what the cache and the partial files in `downloads` hold.
  uint64_t BytesToDownload(const std::optional<Path>& downloads) const;
  // Cached files are used where they are. The others go into `downloads`, an existing folder that
  // only this call writes, which may hold partial files of the same commit. Free space is the
  // caller's to check.
  Folder Fetch(FileSystem& file_system, const Path& downloads,
               const ProgressListener& listener) const;

 private:
  HubSource source_;
  std::map<std::string, Path> cached_;
  std::map<std::string, HubFile> missing_;
};

// Downloads only what is read, such as a config or the headers of the weights.
std::unique_ptr<Source> OpenHubSource(const HubRequest& request);

}  // namespace shardd
