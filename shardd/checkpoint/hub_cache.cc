#include "shardd/checkpoint/hub_cache.h"

#include <vector>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/size.h"
#include "shardd/checkpoint/hub_file.h"

namespace shardd {
namespace {

constexpr std::string_view kPrefix = "models--";
constexpr const char* kSharedBlobsMarker = ".huggingface-shared-blobs";

std::string ReplaceFirst(std::string text, std::string_view from, std::string_view to) {
  if (const size_t at = text.find(from); at != std::string::npos) text.replace(at, from.size(), to);
  return text;
}

bool IsRepositoryFolder(const Path& folder) {
  std::error_code ignored;
  return folder.filename().native().starts_with(kPrefix) &&
         is_directory(folder / "snapshots", ignored);
}

// Nothing if it is missing, is no regular file or is over `largest`.
std::optional<std::string> ReadRecord(const Path& path, uint64_t largest) {
  std::error_code error;
  const uint64_t size = file_size(path, error);
  if (error || size > largest) return std::nullopt;
  return ReadFile(path);
}

std::string ChooseCommit(const Path& repository, const std::string& revision) {
  const std::string wanted = revision.empty() ? "main" : revision;
  if (const auto commit = CachedRepository(repository).CommitOf(wanted)) return *commit;
  std::vector<std::string> commits = ListFolder(repository / "snapshots");
  std::erase_if(commits, [](const std::string& name) { return !IsSha1(name); });
  if (revision.empty() && commits.size() == 1) return commits.front();
  std::string choices;
  for (const std::string& commit : commits) {
    choices += (choices.empty() ? ": give --revision, which may be " : " or ") + commit;
  }
  Fail(ErrorCode::kNotFound, "{} has no snapshot of revision {}{}", repository.native(), wanted,
       choices);
}

std::optional<HubSnapshot> SnapshotNamed(const Path& folder, const std::string& revision) {
  const bool is_snapshot =
      IsSha1(folder.filename().native()) && folder.parent_path().filename() == "snapshots";
  const Path repository = is_snapshot ? folder.parent_path().parent_path() : folder;
  if (!IsRepositoryFolder(repository)) return std::nullopt;
  const std::string commit = is_snapshot && revision.empty() ? folder.filename().native()
                                                             : ChooseCommit(repository, revision);
  if (is_snapshot && commit != folder.filename()) {
    Fail(ErrorCode::kUsage, "{} is not revision {}, which is {}", folder.native(), revision,
         commit);
  }
  return HubSnapshot{
      .folder = CachedRepository(repository).SnapshotOf(commit),
      .id = ReplaceFirst(repository.filename().native().substr(kPrefix.size()), "--", "/"),
      .commit = commit};
}

}  // namespace

std::optional<HubSnapshot> SnapshotAt(const Path& folder, const std::string& revision) {
  std::error_code error;
  const Path real = canonical(folder, error);
  if (error) return std::nullopt;
  if (auto snapshot = SnapshotNamed(real, revision)) return snapshot;
  // A repository's folder may be a symlink to another disk, where it has another name.
  const Path given = absolute(folder / "").lexically_normal().parent_path();
  return equivalent(given, real, error) ? SnapshotNamed(given, revision) : std::nullopt;
}

bool IsHubBlob(const Path& file) {
  std::error_code error;
  const Path blob = canonical(file, error);
  if (error || !is_regular_file(blob, error)) return false;
  const std::string hash = blob.filename();
  const Path folder = blob.parent_path();
  if (folder.filename() == "blobs") {
    return (IsSha1(hash) || IsSha256(hash)) && IsRepositoryFolder(folder.parent_path());
  }
  return IsSha256(hash) && folder.filename() == hash.substr(0, 2) &&
         exists(folder.parent_path() / kSharedBlobsMarker, error);
}

CachedRepository::CachedRepository(const Path& cache, const std::string& id)
    : folder_(cache / ReplaceFirst(std::string(kPrefix) + id, "/", "--")) {
  CheckHubId(id);
}

std::optional<std::string> CachedRepository::CommitOf(const std::string& revision) const {
  CheckRevision(revision);
  std::string commit = revision;
  if (!IsSha1(commit)) {
    commit =
        ReadRecord(folder_ / "refs" / (revision.empty() ? "main" : revision), kKiB).value_or("");
    commit.erase(commit.find_last_not_of(" \r\n") + 1);
  }
  std::error_code ignored;
  if (!IsSha1(commit) || !is_directory(SnapshotOf(commit), ignored)) return std::nullopt;
  return commit;
}

std::map<std::string, uint64_t> CachedRepository::ListingOf(const std::string& commit) const {
  // The listing is a help and no more, so one that cannot be read counts as none.
  try {
    const auto text = ReadRecord(folder_ / "trees" / (commit + ".json"), 64 * kMiB);
    if (!text) return {};
    const Json tree = ParseJsonObject(*text, commit);
    if (tree.at("format_version") != 1) return {};
    std::map<std::string, uint64_t> sizes;
    for (const auto& [name, file] : tree.at("files").items()) {
      if (IsTopFileName(name))
        sizes[name] = file.at(file.contains("lfs_size") ? "lfs_size" : "size");
    }
    return sizes;
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace shardd
