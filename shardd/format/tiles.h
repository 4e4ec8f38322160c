// A tile is a few MiB of a matrix: a range of its rows. Its geometry depends on nothing but the
// matrix, so all clients ask for the same ranges and share the daemon's copy of them.
#pragma once

#include <cstdint>

#include "shardd/base/size.h"

namespace shardd {

inline constexpr uint64_t kTileBytes = 8 * kMiB;

// The rows in each tile of a matrix, the last tile perhaps excepted. Tiles are as even as they can
// be while they start on checksum blocks, so that no byte is read for two of them.
uint64_t RowsPerTile(uint64_t rows, uint64_t row_bytes);

}  // namespace shardd
