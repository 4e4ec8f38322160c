#include "shardd/checkpoint/strided.h"

#include <gtest/gtest.h>

#include <random>

#include "shardd/checkpoint/checkpoint.h"
#include "shardd/format/blocks.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

std::string ElementByElement(std::string_view storage, const StridedLayout& layout) {
  std::string bytes;
  for (uint64_t element = 0, count = ElementCount(layout.shape); element < count; ++element) {
    uint64_t at = 0;
    for (uint64_t rest = element, axis = layout.shape.size(); axis-- > 0;) {
      at += rest % layout.shape[axis] * layout.strides[axis];
      rest /= layout.shape[axis];
    }
    bytes += storage.substr(at * layout.element_bytes, layout.element_bytes);
  }
  return bytes;
}

void ExpectRowMajorPieces(const StridedLayout& layout) {
  const Scratch scratch;
  const std::string storage = RandomBytes(1, layout.Reach() * layout.element_bytes);
  WriteFile(scratch / "file", "odd" + storage);
  Tensor tensor;
  tensor.offset = 3;
  tensor.size = ElementCount(layout.shape) * layout.element_bytes;
  Checkpoint checkpoint;
  if (!layout.IsRowMajor()) checkpoint.strided[tensor.name] = layout;
  std::string bytes;
  checkpoint.ReadTensor(File::Open(scratch / "file"), tensor,
                        [&](uint64_t offset, std::span<const std::byte> piece) {
                          EXPECT_TRUE(offset == bytes.size() && offset % kBlockBytes == 0);
                          bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
                        });
  EXPECT_TRUE(bytes == ElementByElement(storage, layout))
      << FormatShape(layout.shape) << " by " << FormatShape(layout.strides);
}

TEST(StridedTensor, ComesInRowMajorOrderWhateverItsStrides) {
  const Shape strides = {0, 1, 1, 2, 3, 7, 100, 5000};
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    StridedLayout layout{.element_bytes = uint64_t{1} << random() % 4};
    for (uint64_t axes = random() % 5; axes > 0; --axes) {
      layout.shape.push_back(static_cast<int64_t>(random() % 8));
      layout.strides.push_back(strides[random() % strides.size()]);
    }
    ExpectRowMajorPieces(layout);
  }
}

TEST(StridedTensor, MayBeLargerThanASlab) {
  ExpectRowMajorPieces({.shape = {1, 1201, 1003}, .strides = {0, 1, 1201}, .element_bytes = 8});
}

}  // namespace
}  // namespace shardd
