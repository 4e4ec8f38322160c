#include "shardd/store/known_tensors.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <set>

#include "shardd/base/checksum.h"
#include "shardd/store/names.h"

namespace shardd {
namespace {

// A small tensor must have the same name too.
Digest KeyOf(const Tensor& tensor) {
  Digest key = tensor.digest;
  if (tensor.size < KnownTensors::kSmall) {
    const uint64_t name = Checksum(std::as_bytes(std::span(tensor.name)));
    std::memcpy(key.value.data(), &name, sizeof name);
  }
  return key;
}

bool MayRelyOn(const Object& object, ImportMode mode) {
  if (object.link == Object::Link::kPlainFile) return mode == ImportMode::kLink;
  return object.link == Object::Link::kNone || mode != ImportMode::kMove;
}

}  // namespace

KnownTensors::KnownTensors(const Store& store, ImportMode mode, const std::string& first) {
  const Names names(store);
  std::set<Digest> seen;
  const auto add = [&](const auto& find_model) {
    try {
      const std::optional<Named> model = find_model();
      if (model && seen.insert(model->id).second) Add(store.ReadManifest(model->id), mode);
    } catch (const Error& error) {
      // A damaged model has nothing to offer, but a failing store would be filled with copies.
      if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kExhausted) throw;
    }
  };
  add([&] { return names.Find(first); });
  for (const std::string& name : names.List()) add([&] { return names.Find(name); });
  for (const Removal& removal : names.Removals()) add([&] { return removal.model; });
  std::ranges::stable_sort(entries_, {}, &Entry::key);
}

std::vector<KnownTensors::Place> KnownTensors::Find(const Tensor& tensor) const {
  constexpr size_t kMostPlaces = 256;
  std::vector<Place> places;
  for (const Entry& entry : std::ranges::equal_range(entries_, KeyOf(tensor), {}, &Entry::key) |
                                std::views::take(kMostPlaces)) {
    const auto& [name, object] = objects_[entry.object];
    places.push_back({.name = name, .object = &object, .offset = entry.offset});
  }
  return places;
}

void KnownTensors::Add(const Manifest& manifest, ImportMode mode) {
  std::map<Digest, uint64_t> numbers;
  for (const auto& [name, object] : manifest.objects) {
    if (!MayRelyOn(object, mode)) continue;
    numbers[name] = objects_.size();
    objects_.emplace_back(name, object);
  }
  for (const Tensor& tensor : manifest.tensors) {
    if (const auto number = numbers.find(tensor.object); number != numbers.end()) {
      entries_.push_back({.key = KeyOf(tensor), .object = number->second, .offset = tensor.offset});
    }
  }
}

}  // namespace shardd
