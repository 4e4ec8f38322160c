#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shardd/store/adoption.h"

namespace shardd {

// Where the store's models, removed ones included, keep tensors that an import could reuse. These
// are hints: the bytes must be checked before they are relied on. Immutable, so thread-safe.
class KnownTensors {
 public:
  // Unrelated models have small tensors in common, such as constants. Reusing one of those alone
  // would keep a large object alive for a few bytes.
  static constexpr uint64_t kSmall = 64 * kKiB;

  struct Place {
    Digest name;
    const Object* object = nullptr;
    uint64_t offset = 0;
  };

  // Leaves out the objects that `mode` may not rely on. The places of the model `first` come first.
  KnownTensors(const Store& store, ImportMode mode, const std::string& first);

  std::vector<Place> Find(const Tensor& tensor) const;

 private:
  struct Entry {
    Digest key;
    uint64_t object = 0;
    uint64_t offset = 0;
  };

  void Add(const Manifest& manifest, ImportMode mode);

  std::vector<std::pair<Digest, Object>> objects_;
  std::vector<Entry> entries_;  // Sorted by key.
};

}  // namespace shardd
