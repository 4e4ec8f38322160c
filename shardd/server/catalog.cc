#include "shardd/server/catalog.h"

#include "shardd/base/error.h"

namespace shardd {

Catalog::Catalog(const std::optional<Path>& store, std::optional<Path> index_folder)
    : index_folder_(std::move(index_folder)) {
  if (store) store_.emplace(*store);
}

const Store& Catalog::store() const {
  if (!store_) Fail(ErrorCode::kNotFound, "this daemon has no store");
  return *store_;
}

ImportOptions Catalog::PrepareImport() {
  index().Refresh();
  return {.find_shard = [this](const Digest& shard) { return index().FindShard(shard); }};
}

std::shared_ptr<const Model> Catalog::OpenName(const std::string& name) {
  const std::optional<Digest> id = store().Resolve(name);
  if (!id) {
    Fail(ErrorCode::kNotFound, "the store {} has no model named {}: see `shardctl list`",
         store().root().native(), name);
  }
  try {
    return Find(*id);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    Fail(ErrorCode::kCorrupt, "the manifest of {} is missing: {}", name, error.what());
  }
}

std::shared_ptr<const Model> Catalog::OpenFolder(const Path& folder) {
  std::shared_ptr<const Model> model = Model::InFolder(folder);
  const std::scoped_lock lock(mutex_);
  in_use_[model->id()] = model;
  folders_.push_back(model);
  return model;
}

std::shared_ptr<const Model> Catalog::Find(const Digest& id) {
  std::unique_lock lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<const Model> model = in_use_[id].lock()) return model;
  lock.unlock();  // The store may be slow.
  std::shared_ptr<const Model> model = Model::InStore(store(), id);
  lock.lock();
  in_use_[id] = latest_ = model;
  return model;
}

Index& Catalog::index() {
  std::call_once(index_opened_, [&] { index_ = std::make_unique<Index>(store(), index_folder_); });
  return *index_;
}

}  // namespace shardd
