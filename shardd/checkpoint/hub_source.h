#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardd/checkpoint/hub.h"
#include "shardd/checkpoint/hub_cache.h"
#include "shardd/checkpoint/source.h"

namespace shardd {

struct HubRequest {
  std::string id;
  std::string revision;  // Empty for the main branch.
  std::string token;     // Empty to ask anonymously.
  // The caller's HF_HUB_CACHE folder. A shared daemon gives none.
  std::optional<Path> cache;
};

// One commit of a model, read from the caller's cache as far as that has it. Thread-safe.
//
// The Hub says which commit a revision is. The cache alone is used if HF_HUB_OFFLINE is set, if the
// Hub cannot be reached, or if the revision is a commit and the cache is known to have all of it.
class HubSource : public Source {
 public:
  explicit HubSource(const HubRequest& request);

  std::string Origin() const override { return id_ + "@" + commit_; }
  std::vector<std::string> Names() const override { return names_; }
  uint64_t Size(const std::string& name) const override;
  std::string Read(const std::string& name, uint64_t offset, size_t length) const override;

  // Where the cache has a file, with the right size.
  std::optional<Path> CachedPath(const std::string& name) const;
  // Where to get a file that is not cached. If the cache alone is used, it fails and names it.
  const HubRepository& RepositoryFor(const std::string& name) const;
  // The Hub says that it is gated or private, or that it is neither. A cache records neither.
  bool is_restricted() const { return repository_ && repository_->is_restricted(); }
  bool is_public() const { return repository_ && !repository_->is_restricted(); }

 private:
  void UseHub(const HubRequest& request, HubRepository::Effort effort);
  void UseSnapshot(const std::string& commit);
  // Warns of those among `missed`, which an import would have taken.
  void DropUncachedExtras(const std::vector<std::string>& missed);
  // The checkpoint's files that the cache lacks. Nothing if it has too little to tell.
  std::optional<std::vector<std::string>> MissingFiles() const;

  std::string id_;
  std::optional<CachedRepository> cache_;
  std::string commit_;
  std::vector<std::string> names_;
  std::unique_ptr<const HubRepository> repository_;
  // Without a repository: the reason, and the sizes that the cache has on record.
  std::string why_offline_;
  std::map<std::string, uint64_t> listing_;
};

}  // namespace shardd
