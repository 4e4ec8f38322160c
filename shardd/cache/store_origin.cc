#include "shardd/cache/store_origin.h"

#include "shardd/cache/listing.h"
#include "shardd/store/hold.h"
#include "shardd/store/names.h"

namespace shardd {

StoreOrigin::StoreOrigin(const Path& root, bool was_there, std::function<Index&()> index)
    : store_(Store::Unchecked(root)), index_(std::move(index)), was_there_(was_there) {}

template <typename Work>
auto StoreOrigin::WhileThere(const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    Probe();
    throw;
  }
}

std::optional<gid_t> StoreOrigin::writers() const {
  const std::scoped_lock lock(mutex_);
  return writers_;
}

std::string StoreOrigin::Probe() {
  std::string id;
  struct stat root{};
  try {
    id = Store(store_.root()).Id();
    if (!id.empty()) root = StatusOf(store_.root());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kIo) throw;
    Fail(ErrorCode::kUnavailable, "{}", error.what());
  }
  const std::scoped_lock lock(mutex_);
  if (id.empty() && was_there_) {
    Fail(ErrorCode::kUnavailable,
         "the store {} is gone: is it mounted? `shardctl init` would make a new one",
         store_.root().native());
  }
  was_there_ = !id.empty();
  writers_ = (root.st_mode & S_IWGRP) != 0 ? std::optional(root.st_gid) : std::nullopt;
  return id;
}

v1::ListReply StoreOrigin::List() {
  Probe();
  return ListModels(store_, index_());
}

Digest StoreOrigin::Resolve(const std::string& name) {
  Probe();
  return WhileThere([&] { return Names(store_).Get(name).id; });
}

std::string StoreOrigin::ReadManifest(const Digest& id) {
  return WhileThere([&] { return store_.ReadSmallObject(id); });
}

std::shared_ptr<void> StoreOrigin::Hold(const Digest& id) {
  return WhileThere([&] { return HoldIfWritable(store_, id); });
}

std::shared_ptr<const Model> StoreOrigin::Open(const Digest& id, Manifest manifest) {
  return Model::InStore(store_, id, std::move(manifest));
}

}  // namespace shardd
