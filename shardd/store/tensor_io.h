#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shardd/checkpoint/checkpoint.h"
#include "shardd/store/checksums.h"
#include "shardd/store/store.h"

namespace shardd {

// An import drops what it is done with from the page cache, this much at a time. It then pushes out
// no one else's files, and the kernel hands it the same few pages again, which is much quicker.
inline constexpr uint64_t kCachedBytes = 16 * kMiB;

// Numbers of a manifest's tensors.
using TensorList = std::vector<uint32_t>;

// Gives the bytes of the tensor with this number.
using TensorSource = std::function<void(uint32_t tensor, const PieceListener& listener)>;

// Lays `tensors` out as one safetensors file, in this order, and points them at it. Returns the
// object's name, which follows from its content.
Digest PlaceInNewObject(Manifest& manifest, std::span<const uint32_t> tensors, Object& object);

// Writes and checks a model's tensors, whose checksums are already recorded. Thread-safe.
class TensorIo {
 public:
  // `heartbeat` hears of each piece, and stops the work by throwing.
  TensorIo(const Store& store, const Manifest& manifest, const File& checksum_object,
           std::function<void(uint64_t bytes)> heartbeat);

  const Checksums& checksums() const { return checksums_; }

  // Reads a tensor from `offset` in an object. Fails with kCorrupt at the first bad piece.
  void Read(const File& object, uint32_t tensor, uint64_t offset,
            const PieceListener& listener) const;
  // Whether an object is there with this size, and holds the tensors where the manifest says.
  bool IsIntact(const Path& object, uint64_t size, std::span<const uint32_t> tensors) const;

  // Writes the object that PlaceInNewObject laid out. It is durable before it has its name.
  void Write(std::span<const uint32_t> tensors, const Path& from, const TensorSource& source,
             const Path& to) const;

 private:
  const Store& store_;
  Audience audience_;
  const Manifest& manifest_;
  Checksums checksums_;
  const File& checksum_object_;
  std::function<void(uint64_t)> heartbeat_;
};

}  // namespace shardd
