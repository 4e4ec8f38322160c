#pragma once

#include <algorithm>
#include <cstdint>

#include "shardd/format/manifest.h"
#include "shardd/format/protocol.h"

namespace shardd {

// The whole blocks around a range of a tensor, and the whole pages of the file around those.
struct Extent {
  static Extent Around(const Tensor& tensor, const Range& range) {
    const uint64_t start = RoundDown(range.offset, kBlockBytes);
    const uint64_t end = std::min(RoundUp(range.offset + range.length, kBlockBytes), tensor.size);
    const uint64_t file_offset = RoundDown(tensor.offset + start, kPageBytes);
    return {.blocks = {.tensor = range.tensor, .offset = start, .length = end - start},
            .file_offset = file_offset,
            .file_length = RoundUp(tensor.offset + end, kPageBytes) - file_offset,
            .lead = tensor.offset + start - file_offset};
  }

  Range blocks;
  uint64_t file_offset = 0;
  uint64_t file_length = 0;
  uint64_t lead = 0;  // The bytes of the first page that come before the first block.
};

}  // namespace shardd
