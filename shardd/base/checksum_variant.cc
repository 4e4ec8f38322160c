// XXH3 for one instruction set. The build names the function and picks the instructions.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace shardd {

// NOLINTNEXTLINE(misc-use-internal-linkage): checksum.cc declares it.
uint64_t SHARDD_CHECKSUM_VARIANT(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace shardd
