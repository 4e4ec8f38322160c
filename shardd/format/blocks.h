// A tensor's bytes divide into blocks, counted from its start, and each block has a checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "shardd/base/size.h"

namespace shardd {

// Small enough that checking one row of an embedding is cheap. A tensor's last block may be short.
inline constexpr uint64_t kBlockBytes = 16 * kKiB;

// The checksum of each block of `bytes`, which start on a block's boundary.
std::vector<uint64_t> BlockChecksums(std::span<const std::byte> bytes);

}  // namespace shardd
