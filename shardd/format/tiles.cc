#include "shardd/format/tiles.h"

#include <algorithm>
#include <numeric>

#include "shardd/format/blocks.h"

namespace shardd {

uint64_t RowsPerTile(uint64_t rows, uint64_t row_bytes) {
  if (row_bytes == 0) return rows;
  const uint64_t most = std::max<uint64_t>(kTileBytes / row_bytes, 1);
  if (rows <= most) return rows;
  uint64_t step = kBlockBytes / std::gcd(kBlockBytes, row_bytes);
  if (step > most) step = 1;
  const uint64_t tiles = DivideUp(rows, RoundDown(most, step));
  return RoundUp(DivideUp(rows, tiles), step);
}

}  // namespace shardd
