#include "shardd/format/blocks.h"

#include <ranges>

#include "shardd/base/checksum.h"

namespace shardd {

std::vector<uint64_t> BlockChecksums(std::span<const std::byte> bytes) {
  std::vector<uint64_t> checksums;
  for (const auto block : bytes | std::views::chunk(kBlockBytes)) {
    checksums.push_back(Checksum(block));
  }
  return checksums;
}

std::vector<uint64_t> ChecksumOffsets(const Manifest& manifest) {
  std::vector<uint64_t> offsets;
  uint64_t end = 0;
  for (const Tensor& tensor : manifest.tensors) {
    offsets.push_back(end);
    end += DivideUp(tensor.size, kBlockBytes) * sizeof(uint64_t);
  }
  return offsets;
}

}  // namespace shardd
