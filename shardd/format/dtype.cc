#include "shardd/format/dtype.h"

#include <algorithm>
#include <array>

#include "shardd/base/error.h"

namespace shardd {
namespace {

struct Dtype {
  std::string_view name;
  uint64_t bits;
};

constexpr auto kDtypes = std::to_array<Dtype>({
    {"BF16", 16},   {"F16", 16},    {"F32", 32},        {"F64", 64},        {"C64", 64},
    {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8},
    {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F4", 4},          {"BOOL", 8},        {"U8", 8},
    {"I8", 8},      {"U16", 16},    {"I16", 16},        {"U32", 32},        {"I32", 32},
    {"U64", 64},    {"I64", 64},
});

}  // namespace

uint64_t ElementCount(std::span<const int64_t> shape) {
  constexpr uint64_t kMostElements = uint64_t{1} << 42;
  if (shape.size() > kMostAxes) Fail(ErrorCode::kInvalid, "it has more than {} axes", kMostAxes);
  uint64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      Fail(ErrorCode::kInvalid, "the shape {} is impossible", FormatShape(shape));
    }
  }
  return count;
}

uint64_t TensorBytes(std::string_view dtype, std::span<const int64_t> shape) {
  const auto* known = std::ranges::find(kDtypes, dtype, &Dtype::name);
  if (known == kDtypes.end())
    Fail(ErrorCode::kUnsupported, "the dtype {:?} is unknown", dtype.substr(0, 60));
  const uint64_t bits = ElementCount(shape) * known->bits;
  if (bits % 8 != 0) Fail(ErrorCode::kInvalid, "its {} elements do not end on a byte", dtype);
  return bits / 8;
}

std::string FormatShape(std::span<const int64_t> shape) { return std::format("{}", shape); }

}  // namespace shardd
