// What a model is: its tensors, how they group into shards, and the objects that hold them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/digest.h"
#include "shardd/format/safetensors.h"

namespace shardd {

namespace v1 {
class Manifest;
}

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

struct Manifest {
  static Manifest Parse(std::string_view bytes);
  static Manifest FromProto(const v1::Manifest& message);
  std::string Serialize() const;
  void ToProto(v1::Manifest& message) const;

  // Sorts `tensors`, and derives `shards` from their names.
  void GroupIntoShards();

  std::span<Tensor> TensorsOf(const Shard& shard) { return {&tensors[shard.first], shard.count}; }
  std::span<const Tensor> TensorsOf(const Shard& shard) const {
    return {&tensors[shard.first], shard.count};
  }

  // Equal for models with equal tensors and small files, wherever they came from and are kept.
  Digest ContentDigest() const;

  bool operator==(const Manifest&) const = default;

  std::string origin;
  std::vector<SmallFile> files;
  std::vector<Tensor> tensors;
  std::vector<Shard> shards;
  Digest checksums;
};

// Covers the names, dtypes, shapes and bytes of `tensors`, and not where they are kept.
Digest DigestOf(std::span<const Tensor> tensors);

uint64_t BytesOf(std::span<const Tensor> tensors);

}  // namespace shardd
