// What a model is: its tensors, how they group into shards, and the objects that hold them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/digest.h"
#include "shardd/format/safetensors.h"

namespace shardd {

// The entry's offset counts from the start of `object`.
struct Tensor : TensorEntry {
  Digest digest;
  Digest object;

  bool operator==(const Tensor&) const = default;
};

// A run of the manifest's tensors.
struct Shard {
  std::string name;
  size_t first = 0;
  size_t count = 0;

  bool operator==(const Shard&) const = default;
};

struct SmallFile {
  std::string name;
  Digest object;
  uint64_t size = 0;

  bool operator==(const SmallFile&) const = default;
};

// A file of weights. proto/manifest.proto describes each field.
struct Object {
  enum class Link : uint8_t { kNone, kHubBlob, kPlainFile };

  uint64_t size = 0;
  Link link = Link::kNone;
  std::string linked_from;
  bool compressed = false;

  bool operator==(const Object&) const = default;
};

struct Manifest {
  static Manifest Parse(std::string_view bytes);

  std::string Serialize() const;

  // Sorts `tensors`, and derives `shards` from their names.
  void GroupIntoShards();

  std::span<Tensor> TensorsOf(const Shard& shard) { return {&tensors[shard.first], shard.count}; }
  std::span<const Tensor> TensorsOf(const Shard& shard) const {
    return {&tensors[shard.first], shard.count};
  }

  // Equal for models with equal tensors and small files, wherever they came from and are kept.
  Digest ContentDigest() const;
  // Those of its weights, its small files and its checksums.
  std::vector<Digest> AllObjects() const;

  bool operator==(const Manifest&) const = default;

  std::string origin;
  std::vector<SmallFile> files;
  std::vector<Tensor> tensors;
  std::vector<Shard> shards;
  Digest checksums;
  std::map<Digest, Object> objects;
};

// Covers the names, dtypes, shapes and bytes of `tensors`, and not where they are kept.
Digest DigestOf(std::span<const Tensor> tensors);

uint64_t BytesOf(std::span<const Tensor> tensors);

}  // namespace shardd
