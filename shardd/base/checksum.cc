#include "shardd/base/checksum.h"

#include <xxhash.h>

namespace shardd {

// Packaged builds of xxHash stop at SSE2, so checksum_variant.cc is compiled once for each of
// these.
uint64_t ChecksumAvx2(std::span<const std::byte> bytes);
uint64_t ChecksumAvx512(std::span<const std::byte> bytes);

uint64_t Checksum(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return ChecksumAvx512(bytes);
  if (__builtin_cpu_supports("avx2")) return ChecksumAvx2(bytes);
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace shardd
