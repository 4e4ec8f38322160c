// Tensors whose elements are not in row-major order in their file, such as a saved transpose.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "shardd/base/file.h"
#include "shardd/format/dtype.h"

namespace shardd {

struct StridedLayout {
  bool IsRowMajor() const;
  // How many elements lie from its first to its last in the file. Fails if that is absurd.
  uint64_t Reach() const;

  Shape shape;
  Shape strides;  // In elements. None is negative.
  uint64_t element_bytes = 0;
};

// Gives the tensor that starts at `offset` in row-major order, in slabs of up to 8 MiB.
void ReadStrided(const File& file, uint64_t offset, const StridedLayout& layout,
                 const std::function<void(std::span<const std::byte>)>& receive);

}  // namespace shardd
