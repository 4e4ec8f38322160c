#pragma once

#include <cstdint>
#include <string>

#include "shardd/base/duration.h"

namespace shardd::bench {

// Reads tiles at random for `duration`, and fails at the first whose SHA-256 is not as listed. A
// line of the file `hashes` holds a tensor's name, an offset, a length and the hash.
void CheckTiles(const std::string& address, const std::string& model, const std::string& hashes,
                uint64_t seed, Duration duration);

}  // namespace shardd::bench
