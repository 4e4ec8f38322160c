#include "shardd/checkpoint/strided.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <vector>

#include "shardd/base/error.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

constexpr uint64_t kSlabBytes = 8 * kMiB;
constexpr uint64_t kLargestRead = kMiB;

// A part of a tensor. Positions count elements.
struct Box {
  StridedLayout layout;
  uint64_t from = 0;  // Of its first element in the file.
  uint64_t to = 0;    // Of its first element in row-major order.

  uint64_t Bytes() const { return ElementCount(layout.shape) * layout.element_bytes; }
};

Shape RowMajorStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

// The first half goes on top.
void PushHalves(Box box, size_t axis, const Shape& order, std::vector<Box>& waiting) {
  const int64_t half = box.layout.shape[axis] / 2;
  Box& second = waiting.emplace_back(box);
  second.layout.shape[axis] -= half;
  second.from += half * box.layout.strides[axis];
  second.to += half * order[axis];
  box.layout.shape[axis] = half;
  waiting.push_back(std::move(box));
}

void Scatter(const StridedLayout& layout, const Shape& order, const std::byte* source,
             std::byte* target) {
  Shape index(layout.shape.size());
  int64_t from = 0;
  int64_t to = 0;
  for (uint64_t left = ElementCount(layout.shape); left > 0; --left) {
    std::memcpy(target + (to * layout.element_bytes), source + (from * layout.element_bytes),
                layout.element_bytes);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < layout.shape[axis]) {
        from += layout.strides[axis];
        to += order[axis];
        break;
      }
      index[axis] = 0;
      from -= (layout.shape[axis] - 1) * layout.strides[axis];
      to -= (layout.shape[axis] - 1) * order[axis];
    }
  }
}

// Halves the slab along the axis that reaches furthest, until each part is worth one read.
void Gather(const File& file, uint64_t offset, const Box& slab, const Shape& order,
            std::span<std::byte> into) {
  const uint64_t element = slab.layout.element_bytes;
  std::vector<std::byte> source;
  for (std::vector<Box> waiting = {slab}; !waiting.empty();) {
    const Box box = std::move(waiting.back());
    waiting.pop_back();
    const uint64_t reach = box.layout.Reach() * element;
    if (reach <= std::clamp(4 * box.Bytes(), kPageBytes, kLargestRead)) {
      source.resize(reach);
      file.Read(offset + (box.from * element), source);
      Scatter(box.layout, order, source.data(), &into[(box.to - slab.to) * element]);
      continue;
    }
    const auto reach_of = [&](size_t axis) {
      return (box.layout.shape[axis] - 1) * box.layout.strides[axis];
    };
    PushHalves(box, std::ranges::max(std::views::iota(0UZ, order.size()), {}, reach_of), order,
               waiting);
  }
}

}  // namespace

bool StridedLayout::IsRowMajor() const {
  if (ElementCount(shape) == 0) return true;
  const Shape order = RowMajorStrides(shape);
  return std::ranges::all_of(std::views::iota(0UZ, shape.size()), [&](size_t axis) {
    return shape[axis] == 1 || strides[axis] == order[axis];
  });
}

uint64_t StridedLayout::Reach() const {
  constexpr uint64_t kFurthest = uint64_t{1} << 50;
  if (ElementCount(shape) == 0) return 0;
  uint64_t reach = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    uint64_t step = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &step) || step > kFurthest) {
      Fail(ErrorCode::kInvalid, "the strides {} are impossible", FormatShape(strides));
    }
    reach += step;
  }
  return reach;
}

void ReadStrided(const File& file, uint64_t offset, const StridedLayout& layout,
                 const std::function<void(std::span<const std::byte>)>& receive) {
  if (ElementCount(layout.shape) == 0) return;
  const Shape order = RowMajorStrides(layout.shape);
  std::vector<std::byte> slab;
  for (std::vector<Box> waiting = {{.layout = layout}}; !waiting.empty();) {
    const Box box = std::move(waiting.back());
    waiting.pop_back();
    if (box.Bytes() > kSlabBytes) {
      // Cutting the outermost axis leaves each half in one piece in row-major order.
      const Shape& shape = box.layout.shape;
      const auto outermost = std::ranges::find_if(shape, [](int64_t n) { return n > 1; });
      PushHalves(box, outermost - shape.begin(), order, waiting);
      continue;
    }
    slab.resize(box.Bytes());
    Gather(file, offset, box, order, slab);
    receive(slab);
  }
}

}  // namespace shardd
