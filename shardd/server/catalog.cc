#include "shardd/server/catalog.h"

#include "shardd/store/hold.h"
#include "shardd/store/names.h"

namespace shardd {

Catalog::Catalog(const std::optional<Path>& store, std::optional<Path> index_folder)
    : index_folder_(std::move(index_folder)) {
  if (store) store_.emplace(*store);
}

const Store& Catalog::store() const {
  if (!store_) Fail(ErrorCode::kNotFound, "this daemon has no store");
  return *store_;
}

v1::ListReply Catalog::List() { return index().List(); }

std::shared_ptr<const Model> Catalog::OpenName(const std::string& name) {
  const Digest id = Names(store()).Get(name).id;
  try {
    return Load(id);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    Names(store()).Get(name);  // It may have been removed and collected just now.
    Fail(ErrorCode::kCorrupt, "the manifest of {} is missing: {}", name, error.what());
  }
}

std::shared_ptr<const Model> Catalog::OpenFolder(const Path& folder) {
  std::shared_ptr<const Model> model = Model::InFolder(folder);
  const std::scoped_lock lock(mutex_);
  return folders_[model->id()] = model;
}

std::shared_ptr<const Model> Catalog::Hold(const Digest& id) {
  std::unique_lock lock(mutex_);
  if (folders_.contains(id)) return folders_[id];
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<const Model> model = held_[id].lock()) return model;
  lock.unlock();  // The store may be slow.
  std::shared_ptr<const Model> model = Load(id);
  const auto both = std::make_shared<std::pair<decltype(model), std::unique_ptr<shardd::Hold>>>(
      model, HoldIfWritable(store(), id));
  model = {both, model.get()};
  lock.lock();
  held_[id] = model;
  return model;
}

std::shared_ptr<const Model> Catalog::Load(const Digest& id) {
  std::unique_lock lock(mutex_);
  if (latest_ && latest_->id() == id) return latest_;
  if (std::shared_ptr<const Model> model = held_[id].lock()) return model;
  lock.unlock();
  std::shared_ptr<const Model> model = Model::InStore(store(), id);
  lock.lock();
  return latest_ = model;
}

Index& Catalog::index() {
  std::call_once(index_opened_, [&] { index_ = std::make_unique<Index>(store(), index_folder_); });
  return *index_;
}

}  // namespace shardd
