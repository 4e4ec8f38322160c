#include "shardd/server/catalog.h"

#include <ranges>
#include <set>

#include "shardd/format/names.h"

namespace shardd {
namespace {

constexpr std::string_view kNamePrefix = "name/";
constexpr std::string_view kFilePrefix = "file/";

std::string NameKey(const std::string& name) { return std::string(kNamePrefix) + name; }
std::string FileKey(const Digest& object) { return "copy/" + object.Bytes(); }
// Lists the copies without reading them.
std::string MarkKey(const Digest& object) { return std::string(kFilePrefix) + object.Bytes(); }

}  // namespace

// A job goes on without its hold if the origin is hung or away, and never waits long to end one.
struct Catalog::Held {
  Held(std::shared_ptr<const Model> held, std::shared_ptr<Origin> from,
       std::shared_ptr<OriginWatch> by)
      : model(std::move(held)), origin(std::move(from)), watch(std::move(by)) {
    Ask([origin = origin, hold = hold, id = model->id()] {
      return (*hold = origin->Hold(id)) != nullptr;
    });
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    Ask([origin = origin, hold = std::move(hold)]() mutable {
      hold = nullptr;
      return origin->Probe();
    });
  }

  template <typename Work>
  void Ask(Work work) const noexcept {
    try {
      watch->Try(std::chrono::seconds(2), std::move(work));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the watch has logged it.
    }
  }

  std::shared_ptr<const Model> model;
  std::shared_ptr<Origin> origin;
  std::shared_ptr<OriginWatch> watch;
  // It is filled in late if the origin is slow.
  std::shared_ptr<std::shared_ptr<void>> hold = std::make_shared<std::shared_ptr<void>>();
};

v1::ListReply Catalog::List(const IsWanted& is_wanted) {
  watch_->Try(OriginWatch::kNotable * 6, [origin = origin()] { return origin->Probe(); });
  return watch_->Await([origin = origin()] { return origin->List(); }, is_wanted);
}

Catalog::Resolved Catalog::Resolve(const std::string& name, const IsWanted& is_wanted) {
  CheckModelName(name);
  const auto ask = [origin = origin(), name] { return origin->Resolve(name); };
  const std::optional<std::string> known =
      index_ != nullptr ? index_->Get(NameKey(name)) : std::nullopt;
  Resolved resolved;
  try {
    resolved.id = known ? watch_->Try(OriginWatch::kNotable, ask) : watch_->Await(ask, is_wanted);
  } catch (const Error& error) {
    if (!known || (error.code() != ErrorCode::kUnavailable && error.code() != ErrorCode::kIo))
      throw;
    return {
        .id = Digest::FromBytes(*known),
        .notice = std::format("using {} as this node last saw it, since {}", name, error.what())};
  }
  if (index_ != nullptr && known != resolved.id.Bytes())
    index_->Put(NameKey(name), resolved.id.Bytes());
  return resolved;
}

std::shared_ptr<const Model> Catalog::OpenFolder(const Path& folder) {
  std::shared_ptr<const Model> model = Model::InFolder(folder);
  const std::scoped_lock lock(mutex_);
  return folders_[model->id()] = model;
}

std::shared_ptr<const Model> Catalog::Load(const Digest& id, const IsWanted& is_wanted) {
  std::shared_ptr<const Model> model = Loaded(id);
  if (!model) {
    const std::string bytes = ReadManifest(id, is_wanted);
    model = origin()->Open(
        id, InContext("the manifest " + id.Hex(), [&] { return Manifest::Parse(bytes); }));
  }
  const std::scoped_lock lock(mutex_);
  auto& [loaded, last_use] = loaded_[id];
  if (!loaded) loaded = model;
  last_use = Clock::now();
  return loaded;
}

std::shared_ptr<const Model> Catalog::Hold(const Digest& id, const IsWanted& is_wanted) {
  std::unique_lock lock(mutex_);
  if (folders_.contains(id)) return folders_[id];
  if (std::shared_ptr<const Model> model = held_[id].lock()) return model;
  lock.unlock();
  const auto held = std::make_shared<Held>(Load(id, is_wanted), origin(), watch_);
  std::shared_ptr<const Model> model(held, held->model.get());
  lock.lock();
  if (std::shared_ptr<const Model> rival = held_[id].lock()) {
    lock.unlock();
    return rival;
  }
  held_[id] = model;
  lock.unlock();
  if (disk_ != nullptr) disk_->Claim(model);
  return model;
}

std::shared_ptr<const Model> Catalog::HoldAWhile(const Digest& id, const IsWanted& is_wanted) {
  std::shared_ptr<const Model> model = Hold(id, is_wanted);
  const std::scoped_lock lock(mutex_);
  lingering_[id] = {model, Clock::now()};
  return model;
}

std::string Catalog::ReadManifest(const Digest& id, const IsWanted& is_wanted) {
  try {
    return ReadThrough(id, [origin = origin(), id] { return origin->ReadManifest(id); }, is_wanted);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    // It is not kNotFound, on which a client would look for the model elsewhere.
    Fail(ErrorCode::kCorrupt, "the model's manifest is missing: {}", error.what());
  }
}

std::string Catalog::ReadSmallFile(const std::shared_ptr<const Model>& model, const SmallFile& file,
                                   const IsWanted& is_wanted) {
  return ReadThrough(
      file.object, [origin = origin_, model, file] { return model->ReadSmallFile(file); },
      is_wanted);
}

std::map<std::string, Digest> Catalog::Remembered() const {
  std::map<std::string, Digest> models;
  if (index_ == nullptr) return models;
  for (const auto& [name, id] : index_->Scan(kNamePrefix)) models[name] = Digest::FromBytes(id);
  return models;
}

std::shared_ptr<const Manifest> Catalog::RememberedManifest(const Digest& id) {
  if (!Loaded(id) && !Copy(id)) return nullptr;
  const std::shared_ptr<const Model> model = Load(id, [] { return false; });
  return {model, &model->manifest()};
}

void Catalog::Expire() {
  std::vector<Recent::node_type> expired;  // They end after the lock does.
  const std::scoped_lock lock(mutex_);
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  for (Recent* recent : {&loaded_, &lingering_}) {
    for (auto entry = recent->begin(); entry != recent->end();) {
      const auto current = entry++;
      const bool is_held = recent == &loaded_ && held_.contains(current->first);
      if (!is_held && Clock::now() - current->second.second > std::chrono::minutes(1)) {
        expired.push_back(recent->extract(current));
      }
    }
  }
}

void Catalog::Prune(const std::function<bool(const Digest&, const Manifest&)>& is_cached) {
  if (index_ == nullptr) return;
  // A copy that is made from here on is not among them.
  const auto copies = index_->Scan(kFilePrefix);
  std::set<Digest> needed;
  const auto need = [&](const Digest& id, const Manifest& manifest) {
    needed.insert(id);
    for (const SmallFile& file : manifest.files) needed.insert(file.object);
  };
  for (const auto& [name, id] : Remembered()) {
    const std::optional<std::string> bytes = Copy(id);
    if (!bytes) continue;
    const Manifest manifest = Manifest::Parse(*bytes);
    std::unique_lock lock(mutex_);
    const bool is_held = !held_[id].expired();
    lock.unlock();
    if (is_held || is_cached(id, manifest)) {
      need(id, manifest);
    } else {
      index_->Erase(NameKey(name));
    }
  }
  for (const std::string& key : copies | std::views::keys) {
    const Digest object = Digest::FromBytes(key);
    if (needed.contains(object)) continue;
    index_->Erase(FileKey(object));
    index_->Erase(MarkKey(object));
  }
}

std::shared_ptr<Origin> Catalog::origin() const {
  if (!origin_) Fail(ErrorCode::kNotFound, "this daemon has no store");
  return origin_;
}

std::shared_ptr<const Model> Catalog::Loaded(const Digest& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = loaded_.find(id);
  return found == loaded_.end() ? nullptr : found->second.first;
}

std::optional<std::string> Catalog::Copy(const Digest& object) const {
  std::optional<std::string> copy = index_ != nullptr ? index_->Get(FileKey(object)) : std::nullopt;
  if (copy && Digest::Of(*copy) != object) copy.reset();
  return copy;
}

std::string Catalog::ReadThrough(const Digest& object, const std::function<std::string()>& read,
                                 const IsWanted& is_wanted) {
  if (std::optional<std::string> copy = Copy(object)) return std::move(*copy);
  std::string content = watch_->Await(read, is_wanted);
  if (index_ != nullptr) {
    index_->Put(MarkKey(object), "");
    index_->Put(FileKey(object), content);
  }
  return content;
}

}  // namespace shardd
