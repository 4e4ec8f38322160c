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

}  // namespace shardd
