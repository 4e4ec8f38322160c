#include "shardd/store/checksums.h"

#include <algorithm>

#include "shardd/format/blocks.h"

namespace shardd {

Checksums::Checksums(const Manifest& manifest) {
  starts_.reserve(manifest.tensors.size());
  for (const Tensor& tensor : manifest.tensors) {
    starts_.push_back(size_);
    size_ += DivideUp(tensor.size, kBlockBytes) * sizeof(uint64_t);
  }
}

void Checksums::Record(const PendingFile& object, size_t tensor, uint64_t offset,
                       std::span<const std::byte> bytes) const {
  const std::vector<uint64_t> checksums = BlockChecksums(bytes);
  object.Write(PlaceOf(tensor, offset), std::as_bytes(std::span(checksums)));
}

std::vector<uint64_t> Checksums::Read(const File& object, size_t tensor, uint64_t offset,
                                      uint64_t length) const {
  std::vector<uint64_t> recorded(DivideUp(length, kBlockBytes));
  object.Read(PlaceOf(tensor, offset), std::as_writable_bytes(std::span(recorded)));
  return recorded;
}

std::optional<uint64_t> Checksums::FindBadBlock(const File& object, size_t tensor, uint64_t offset,
                                                std::span<const std::byte> bytes) const {
  const std::vector<uint64_t> actual = BlockChecksums(bytes);
  const std::vector<uint64_t> recorded = Read(object, tensor, offset, bytes.size());
  const auto bad = std::ranges::mismatch(actual, recorded).in1;
  if (bad == actual.end()) return std::nullopt;
  return offset + ((bad - actual.begin()) * kBlockBytes);
}

uint64_t Checksums::PlaceOf(size_t tensor, uint64_t offset) const {
  return starts_[tensor] + (offset / kBlockBytes * sizeof(uint64_t));
}

}  // namespace shardd
