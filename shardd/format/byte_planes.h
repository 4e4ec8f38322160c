// Lossless compression of weights. The exponents of floats are skewed and their mantissas are
// noise, so each byte of an element goes to a plane of its own, and each plane is coded alone.
//
// A frame holds, in order:
//   8 bytes   XXH3 of the rest of the frame, little-endian
//   1 byte    the width of an element: 1, 2, 4 or 8
//   1 byte    bit i is set if plane i is a zstd frame, and clear if it is raw
//   planes    plane i has byte i of each whole little-endian element. An element of several bytes
//             is first rotated left by a bit, which makes the exponent of bf16 or fp32 a whole byte
//   the bytes after the last whole element, raw
//
// All of this is thread-safe. Each thread keeps a buffer as large as its largest input.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace shardd {

// The most that a frame is longer than its input.
inline constexpr size_t kFrameOverhead = 10;

// Appends one frame to `out`. `raw` may have any length, and should start on an element.
void CompressFrame(std::span<const std::byte> raw, size_t element_bytes, std::string& out);

// `frame` is exactly one frame, and `raw` exactly as long as its input. Anything else is kCorrupt.
void DecompressFrame(std::span<const std::byte> frame, std::span<std::byte> raw);

// For a dtype as safetensors spells it. It is 1 for elements of less than a byte.
size_t ElementBytes(std::string_view dtype);

}  // namespace shardd
