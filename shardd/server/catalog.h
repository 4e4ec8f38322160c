#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "shardd/cache/disk_tier.h"
#include "shardd/cache/index.h"
#include "shardd/cache/origin.h"
#include "shardd/cache/origin_watch.h"

namespace shardd {

// The models that a daemon can serve: its origin's, and folders opened in place. It keeps a copy
// of all but their weights, so a warm model opens with the origin out of reach. Thread-safe.
class Catalog {
 public:
  // Asked now and then during a wait for the origin, which ends when it says no.
  using IsWanted = std::function<bool()>;

  struct Resolved {
    Digest id;
    std::string notice;  // Says so if the origin could not be asked.
  };

  // A private daemon has neither `index` nor `disk`, and one for a folder has no origin either.
  Catalog(std::shared_ptr<Origin> origin, std::shared_ptr<OriginWatch> watch, Index* index,
          DiskTier* disk)
      : origin_(std::move(origin)), watch_(std::move(watch)), index_(index), disk_(disk) {}

  v1::ListReply List(const IsWanted& is_wanted);
  Resolved Resolve(const std::string& name, const IsWanted& is_wanted);

  std::shared_ptr<const Model> OpenFolder(const Path& folder);
  std::shared_ptr<const Model> Load(const Digest& id, const IsWanted& is_wanted);
  // For reading weights: gc and the disk tier leave the model alone while the result lives.
  std::shared_ptr<const Model> Hold(const Digest& id, const IsWanted& is_wanted);
  // For another node, which comes back for each range: the hold lasts another minute.
  std::shared_ptr<const Model> HoldAWhile(const Digest& id, const IsWanted& is_wanted);

  std::string ReadManifest(const Digest& id, const IsWanted& is_wanted);
  std::string ReadSmallFile(const std::shared_ptr<const Model>& model, const SmallFile& file,
                            const IsWanted& is_wanted);

  // The names that this node has opened, each with the model that it meant then.
  std::map<std::string, Digest> Remembered() const;
  // From the node's own copy. It is null if there is none.
  std::shared_ptr<const Manifest> RememberedManifest(const Digest& id);

  // Lets go of what has lingered long enough.
  void Expire();
  // Forgets the models that are not in use and that `is_cached` turns down.
  void Prune(const std::function<bool(const Digest&, const Manifest&)>& is_cached);

 private:
  struct Held;

  std::shared_ptr<Origin> origin() const;
  std::shared_ptr<const Model> Loaded(const Digest& id);
  std::optional<std::string> Copy(const Digest& object) const;
  std::string ReadThrough(const Digest& object, const std::function<std::string()>& read,
                          const IsWanted& is_wanted);

  const std::shared_ptr<Origin> origin_;
  const std::shared_ptr<OriginWatch> watch_;
  Index* const index_;
  DiskTier* const disk_;

  std::mutex mutex_;
  std::map<Digest, std::shared_ptr<const Model>> folders_;
  // A model stays loaded for a minute, which spans the gap between a client's Open and its Attach.
  using Recent = std::map<Digest, std::pair<std::shared_ptr<const Model>, Clock::time_point>>;
  Recent loaded_;
  Recent lingering_;
  std::map<Digest, std::weak_ptr<const Model>> held_;
};

}  // namespace shardd
