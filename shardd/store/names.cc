#include "shardd/store/names.h"

#include <algorithm>

#include "shardd/base/json.h"
#include "shardd/format/names.h"
#include "shardd/store/file_name.h"
#include "shardd/store/hold.h"

namespace shardd {
namespace {

// A name is one file, so its slashes are kept as a character that names cannot hold.
std::string ToFileName(std::string name) {
  CheckModelName(name);
  std::ranges::replace(name, '/', '+');
  return name;
}

std::string FromFileName(std::string file) {
  std::ranges::replace(file, '+', '/');
  return file;
}

std::string Describe(const Named& model) {
  return ToText({{"model", model.id.Hex()}, {"owner", model.owner}}) + "\n";
}

std::optional<Named> Read(const Store& store, const Path& path) {
  return store.ReadIfPresent(path).transform([&](const std::string& text) {
    Json fields = ParseJsonObject(text, path.native());
    const Json& model = fields["model"];
    const auto id = DigestIn(model.is_string() ? model.get<std::string>() : "");
    if (!id || !fields["owner"].is_string()) {
      Fail(ErrorCode::kInvalid, "{} lacks its model or its owner", path.native());
    }
    return Named{.id = *id, .owner = fields["owner"]};
  });
}

}  // namespace

void Actor::CheckMayRemove(const std::string& name, const Named& model) const {
  if (model.owner != user && !force) {
    Fail(ErrorCode::kDenied, "{} belongs to {}: pass --force if you mean it", name, model.owner);
  }
}

std::vector<std::string> Names::List() const {
  std::vector<std::string> names;
  if (store_.Id().empty()) return names;
  for (const std::string& file : store_.ListAfresh(store_.root() / Store::kNames)) {
    if (IsModelName(FromFileName(file))) names.push_back(FromFileName(file));
  }
  return names;
}

std::optional<Named> Names::Find(const std::string& name) const {
  const std::optional<Named> model = Read(store_, PathOf(name));
  return model ? model : FindAfresh(name);
}

std::optional<Named> Names::FindAfresh(const std::string& name) const {
  const Path path = PathOf(name);
  if (!UnlessMissing([&] { store_.Refresh(path.parent_path()); })) return std::nullopt;
  return Read(store_, path);
}

Named Names::Get(const std::string& name) const {
  if (std::optional<Named> model = FindAfresh(name)) return *model;
  Fail(ErrorCode::kNotFound, "the store {} has no model named {}: see `shardctl list`",
       store_.root().native(), name);
}

std::vector<Removal> Names::Removals() const {
  std::vector<Removal> removals;
  if (store_.Id().empty()) return removals;
  const Path folder = store_.root() / Store::kRemoved;
  for (const std::string& file : store_.ListAfresh(folder)) {
    const std::optional<Duration> time = TimeIn(FieldOf(file, 0));
    if (!time) continue;
    std::optional<Named> model;
    try {
      model = Read(store_, folder / file);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalid) throw;
      model.emplace();  // It was removed because it was damaged.
    }
    const std::string name = FromFileName(file.substr(file.find('.') + 1));
    if (model) removals.push_back({name, *model, *time, folder / file});
  }
  std::ranges::sort(removals, std::greater(), &Removal::time);
  return removals;
}

void Names::Add(const std::string& name, const Named& model) const {
  store_.PutFile(PathOf(name), Describe(model), /*replace=*/false);
}

void Names::Replace(const std::string& name, const Named& model,
                    const std::optional<Named>& old) const {
  if (old) store_.PutFile(NewRemovalPath(name), Describe(*old), /*replace=*/true);
  store_.PutFile(PathOf(name), Describe(model), /*replace=*/true);
}

void Names::Sync() const { store_.file_system().SyncFolder(store_.root() / Store::kNames); }

Digest Names::Remove(const std::string& name, const Actor& actor) const {
  Named model;
  try {
    model = Get(name);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalid) throw;
    if (!actor.force) Fail(error.code(), "{}: pass --force to remove it", error.what());
  }
  actor.CheckMayRemove(name, model);
  // A rename needs no room, so a full disk or quota can be cleared.
  const Path removal = NewRemovalPath(name);
  store_.file_system().Rename(PathOf(name), removal);
  store_.file_system().SyncFolder(removal.parent_path());
  Sync();
  return model.id;
}

Digest Names::Restore(const std::string& name, const Actor& actor) const {
  const std::optional<Named> current = FindAfresh(name);
  const std::vector<Removal> removals = Removals();
  const auto removal = std::ranges::find_if(removals, [&](const Removal& candidate) {
    return candidate.name == name && candidate.model.id != Digest() &&
           (!current || candidate.model.id != current->id);
  });
  if (removal == removals.end()) {
    Fail(ErrorCode::kNotFound,
         "there is nothing to restore as {}: it was not removed or replaced, or gc has deleted it",
         name);
  }
  if (current) actor.CheckMayRemove(name, *current);

  const Digest& id = removal->model.id;
  const Hold hold(store_, id);
  InContext("cannot restore " + name, [&] {
    store_.Secure({&id, 1});
    store_.Secure(store_.ReadManifest(id).AllObjects());
  });
  if (current) {
    Replace(name, removal->model, current);
  } else {
    Add(name, removal->model);
  }
  store_.file_system().Discard(removal->path);
  return id;
}

Path Names::PathOf(const std::string& name) const {
  return store_.root() / Store::kNames / ToFileName(name);
}

Path Names::NewRemovalPath(const std::string& name) const {
  const Path folder = store_.root() / Store::kRemoved;
  Duration time = store_.Refresh(folder);
  // A file server's clock can tick as seldom as once a second, and the order matters.
  for (const std::string& file : store_.file_system().List(folder)) {
    time = std::max(time, TimeIn(FieldOf(file, 0)).value_or(Duration()) + Duration(1));
  }
  return folder / std::format("{}.{}", time.count(), ToFileName(name));
}

}  // namespace shardd
