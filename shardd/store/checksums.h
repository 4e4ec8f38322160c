#pragma once

#include <optional>
#include <span>
#include <vector>

#include "shardd/base/file_system.h"
#include "shardd/format/manifest.h"

namespace shardd {

// Where a model's checksum object keeps the checksum of each block. In every call, `bytes` are the
// whole blocks of the tensor numbered `tensor`, from `offset` on. Thread-safe.
class Checksums {
 public:
  explicit Checksums(const Manifest& manifest);

  // Of the whole object.
  uint64_t size() const { return size_; }

  void Record(const PendingFile& object, size_t tensor, uint64_t offset,
              std::span<const std::byte> bytes) const;
  std::vector<uint64_t> Read(const File& object, size_t tensor, uint64_t offset,
                             uint64_t length) const;
  // The offset in the tensor of the first block that is not as recorded.
  std::optional<uint64_t> FindBadBlock(const File& object, size_t tensor, uint64_t offset,
                                       std::span<const std::byte> bytes) const;

 private:
  uint64_t PlaceOf(size_t tensor, uint64_t offset) const;

  std::vector<uint64_t> starts_;
  uint64_t size_ = 0;
};

}  // namespace shardd
