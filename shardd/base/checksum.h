// XXH3, which is quick enough to check every read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace shardd {

// XXH3_64bits with no seed, in the widest vector instructions that this processor has.
uint64_t Checksum(std::span<const std::byte> bytes);

}  // namespace shardd
