#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardd {

using Shape = std::vector<int64_t>;

inline constexpr size_t kMostAxes = 16;

// The size of a tensor whose dtype is spelled as safetensors spells it. Fails on an unknown dtype,
// on a negative or absurd shape, and on sub-byte elements that do not end on a byte.
uint64_t TensorBytes(std::string_view dtype, std::span<const int64_t> shape);

uint64_t ElementCount(std::span<const int64_t> shape);

// "[576, 1536]".
std::string FormatShape(std::span<const int64_t> shape);

}  // namespace shardd
