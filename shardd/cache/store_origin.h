#pragma once

#include <functional>
#include <mutex>

#include "shardd/cache/index.h"
#include "shardd/cache/origin.h"

namespace shardd {

class StoreOrigin : public Origin {
 public:
  // It does not touch the store. `was_there` says that a folder with no store in it is a NAS that
  // is not mounted, and not a store that is yet to be made.
  StoreOrigin(const Path& root, bool was_there, std::function<Index&()> index);

  const Store& store() const { return store_; }
  // The group that can write the store, as of the last probe.
  std::optional<gid_t> writers() const;

  std::string Probe() override;
  v1::ListReply List() override;
  Digest Resolve(const std::string& name) override;
  std::string ReadManifest(const Digest& id) override;
  std::shared_ptr<void> Hold(const Digest& id) override;
  std::shared_ptr<const Model> Open(const Digest& id, Manifest manifest) override;

 private:
  // What seems to be missing from a store that is not there is only out of reach.
  template <typename Work>
  auto WhileThere(const Work& work);

  Store store_;
  std::function<Index&()> index_;
  mutable std::mutex mutex_;
  bool was_there_;
  std::optional<gid_t> writers_;
};

}  // namespace shardd
