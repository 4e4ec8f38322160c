#include "shardd/checkpoint/hub_source.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/checkpoint/checkpoint.h"

namespace shardd {
namespace {

std::optional<uint64_t> ReadableSize(const Path& path) {
  std::error_code error;
  const uint64_t size = file_size(path, error);
  if (error || access(path.c_str(), R_OK) != 0) return std::nullopt;
  return size;
}

// A file that a model is still a model without. transformers never fetches a LICENSE, for one.
bool IsExtra(const std::string& name) {
  return name != "config.json" && !name.ends_with(".safetensors") && !name.ends_with(".bin") &&
         !name.ends_with(".index.json");
}

}  // namespace

HubSource::HubSource(const HubRequest& request) : id_(request.id) {
  CheckHubId(id_);
  const std::string revision = request.revision.empty() ? "main" : request.revision;
  if (request.cache) cache_.emplace(*request.cache, id_);
  const std::optional<std::string> cached = cache_ ? cache_->CommitOf(revision) : std::nullopt;
  if (!cached) {
    if (request.cache && IsHubOffline()) {
      Fail(ErrorCode::kUnavailable, "revision {} of {} is not in {}, and HF_HUB_OFFLINE is set",
           revision, id_, request.cache->native());
    }
    UseHub(request, HubRepository::Effort::kPersistent);
    return;
  }

  UseSnapshot(*cached);
  const std::optional<std::vector<std::string>> missing = MissingFiles();
  // Without a listing, a snapshot that lacks its tokenizer looks like a whole one.
  const bool is_whole = missing && missing->empty() && !listing_.empty();
  if (IsHubOffline()) {
    why_offline_ = "HF_HUB_OFFLINE is set";
  } else if (is_whole && revision == commit_) {
    why_offline_ = "the Hub was not asked";
  } else {
    const bool would_do = missing && std::ranges::all_of(*missing, IsExtra);
    try {
      UseHub(request,
             would_do ? HubRepository::Effort::kBrief : HubRepository::Effort::kPersistent);
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
      why_offline_ = std::format("the Hub cannot be reached ({})", error.what());
      LogWarning(std::format("using the cached {}, since {}", Origin(), why_offline_));
    }
  }
  DropUncachedExtras(missing.value_or(std::vector<std::string>()));
}

uint64_t HubSource::Size(const std::string& name) const {
  if (const auto path = CachedPath(name)) return File::Open(*path).Version().size;
  return RepositoryFor(name).Size(name);
}

std::string HubSource::Read(const std::string& name, uint64_t offset, size_t length) const {
  if (const auto path = CachedPath(name)) return File::Open(*path).Read(offset, length);
  return RepositoryFor(name).Read(name, offset, length);
}

std::optional<Path> HubSource::CachedPath(const std::string& name) const {
  if (!cache_ || !std::ranges::binary_search(names_, name)) return std::nullopt;
  Path path = cache_->SnapshotOf(commit_) / name;
  const std::optional<uint64_t> size = ReadableSize(path);
  if (!repository_) {
    const auto listed = listing_.find(name);
    if (size && (listed == listing_.end() || listed->second == size)) return path;
    return std::nullopt;
  }
  const HubFile file = repository_->Describe(name);
  if (size == file.size) return path;
  // Most commits leave the weights alone, and the blobs of an earlier one serve.
  Path blob = cache_->BlobOf(file.hash);
  if (!file.hash.empty() && ReadableSize(blob) == file.size) return blob;
  return std::nullopt;
}

const HubRepository& HubSource::RepositoryFor(const std::string& name) const {
  if (!repository_) {
    Fail(ErrorCode::kUnavailable, "{} of {} is missing from the cache or incomplete, and {}", name,
         id_, why_offline_);
  }
  return *repository_;
}

void HubSource::UseHub(const HubRequest& request, HubRepository::Effort effort) {
  repository_ = std::make_unique<HubRepository>(id_, request.revision, request.token, effort);
  commit_ = repository_->commit();
  names_ = repository_->Names();
}

void HubSource::UseSnapshot(const std::string& commit) {
  commit_ = commit;
  listing_ = cache_->ListingOf(commit);
  auto names = listing_ | std::views::keys | std::ranges::to<std::set>();
  const Path snapshot = cache_->SnapshotOf(commit);
  for (const std::string& name : ListFolder(snapshot)) {
    std::error_code ignored;
    if (IsTopFileName(name) && !is_directory(snapshot / name, ignored)) names.insert(name);
  }
  names_.assign(names.begin(), names.end());
}

void HubSource::DropUncachedExtras(const std::vector<std::string>& missed) {
  for (const std::string& name : missed | std::views::filter(IsExtra)) {
    LogWarning(std::format("{} of {} is left out: the cache lacks it", name, id_));
  }
  const auto is_kept = [&](const std::string& name) { return !IsExtra(name) || CachedPath(name); };
  names_ = names_ | std::views::filter(is_kept) | std::ranges::to<std::vector>();
}

std::optional<std::vector<std::string>> HubSource::MissingFiles() const {
  try {
    std::vector<std::string> names = CheckpointFiles(*this);
    std::erase_if(names, [&](const std::string& name) { return CachedPath(name).has_value(); });
    return names;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace shardd
