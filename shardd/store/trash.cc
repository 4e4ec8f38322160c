#include "shardd/store/trash.h"

#include <algorithm>

#include "shardd/store/file_name.h"

namespace shardd {

std::vector<Trashed> ListTrash(const Store& store) {
  const Path folder = store.root() / Store::kTrash;
  std::vector<Trashed> entries;
  for (const std::string& name : store.ListAfresh(folder)) {
    const auto object = DigestIn(FieldOf(name, 0));
    const auto since = TimeIn(FieldOf(name, 1));
    if (object && since) entries.push_back({*object, *since, folder / name});
  }
  std::ranges::sort(entries, std::greater(), &Trashed::since);
  return entries;
}

void MoveToTrash(const Store& store, const Digest& object, Duration since) {
  // No name is used twice, so gc never deletes a later arrival in place of the one that it judged.
  const std::string name = std::format("{}.{}.{}", object.Hex(), since.count(), RandomName());
  UnlessMissing([&] {
    store.file_system().Rename(store.PathOf(object), store.root() / Store::kTrash / name);
  });
}

bool TakeBack(const Store& store, const Trashed& entry) {
  const Path place = store.PathOf(entry.object);
  store.Refresh(place.parent_path());
  if (store.IsPresent(place)) return false;
  UnlessMissing([&] { store.file_system().Rename(entry.path, place); });
  return true;
}

}  // namespace shardd
