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

// Lays `tensors` out in this order, as one safetensors file or as frames if `object` is compressed,
// and points them at it. Returns the object's name, which follows from its content. It sets the
// object's size, unless that depends on the compression.
Digest PlaceInNewObject(Manifest& manifest, std::span<const uint32_t> tensors, Object& object);

// Writes and checks a model's tensors, whose checksums are already recorded. Thread-safe.
class TensorIo {
 public:
  // `heartbeat` hears of each piece, and stops the work by throwing.
  TensorIo(const Store& store, const Manifest& manifest, const File& checksum_object,
           std::function<void(uint64_t bytes)> heartbeat);

  const Checksums& checksums() const { return checksums_; }

  // Reads a tensor from its object. Fails with kCorrupt at the first bad piece.
  void Read(const File& file, const Object& object, uint32_t tensor,
            const PieceListener& listener) const;
  // Whether an object is there with its size, and holds the tensors where the manifest says.
  bool IsIntact(const Path& path, const Object& object, std::span<const uint32_t> tensors) const;

  // Writes the object that PlaceInNewObject laid out, and returns its size. It is durable before it
  // has its name.
  uint64_t Write(const Object& object, std::span<const uint32_t> tensors, const Path& from,
                 const TensorSource& source, const Path& to) const;
  // The size that Write would return.
  uint64_t MeasureCompressed(std::span<const uint32_t> tensors, const TensorSource& source) const;

 private:
  const Store& store_;
  Audience audience_;
  const Manifest& manifest_;
  Checksums checksums_;
  const File& checksum_object_;
  std::function<void(uint64_t)> heartbeat_;
};

}  // namespace shardd
