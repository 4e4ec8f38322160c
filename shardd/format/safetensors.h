// The safetensors format: an 8-byte length, a JSON header, and then the tensors end to end.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shardd/format/dtype.h"

namespace shardd {

struct TensorEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  uint64_t offset = 0;  // From the start of the file.
  uint64_t size = 0;

  bool operator==(const TensorEntry&) const = default;
};

// Refuses a name of more than 1024 bytes.
void CheckTensorName(std::string_view name);

// Names the things that people most often have in place of weights, given a file's first bytes.
inline constexpr uint64_t kSniffedBytes = 32;
void RefuseLookalikes(std::string_view start);

// Returns exactly `length` bytes of a file.
using RangeReader = std::function<std::string(uint64_t offset, size_t length)>;

// The tensors of a file, in the order of their bytes. It reads the header only, and checks that the
// tensors fill the file exactly.
std::vector<TensorEntry> ReadSafetensorsHeader(uint64_t file_size, const RangeReader& read);

// The start of a file that holds `tensors` in order, padded so that the first starts on a page.
// Sets the offset and size of each.
std::string LayOutSafetensors(std::span<TensorEntry> tensors);

}  // namespace shardd
