// Reads the cache that huggingface_hub keeps. Nothing here writes to it.
//
//   models--org--name/refs/REVISION          holds a commit
//                    /snapshots/COMMIT/FILE  a symlink to a blob, or the file where there are none
//                    /trees/COMMIT.json      lists the commit's files; only newer clients write it
//                    /blobs/HASH             a file, or in the new layout a symlink to:
//   blobs/XX/XET_HASH
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "shardd/base/file.h"

namespace shardd {

struct HubSnapshot {
  Path folder;
  std::string id;
  std::string commit;
};

// `folder` is a repository's folder in a cache, or one of its snapshots. Nothing if it is neither.
// An empty revision is the main branch, or else the only snapshot. Fails if it is not there.
std::optional<HubSnapshot> SnapshotAt(const Path& folder, const std::string& revision);

// Whether `file` leads to a blob of a cache, which nobody rewrites in place. Real files in a
// snapshot are not blobs.
bool IsHubBlob(const Path& file);

// One repository's folder in a cache. It need not exist.
class CachedRepository {
 public:
  CachedRepository(const Path& cache, const std::string& id);
  explicit CachedRepository(Path folder) : folder_(std::move(folder)) {}

  // The commit that a revision had when it was last fetched, if there is a snapshot of it. An
  // empty revision is the main branch.
  std::optional<std::string> CommitOf(const std::string& revision) const;
  // The sizes of the files at the top of a commit, cached or not. Empty if they are not recorded.
  std::map<std::string, uint64_t> ListingOf(const std::string& commit) const;

  Path SnapshotOf(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path BlobOf(const std::string& hash) const { return folder_ / "blobs" / hash; }

 private:
  Path folder_;
};

}  // namespace shardd
