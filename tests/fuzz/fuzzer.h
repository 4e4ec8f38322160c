// A reader may refuse its input with an Error. Any other exception, or a broken promise, is a bug.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "shardd/base/error.h"
#include "shardd/format/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace shardd {

inline void Promise(bool holds) {
  if (!holds) std::abort();
}

inline bool IsInside(uint64_t offset, uint64_t length, uint64_t size) {
  return offset <= size && length <= size - offset;
}

inline RangeReader ReaderOf(std::string_view file) {
  return [file](uint64_t offset, size_t length) {
    Promise(IsInside(offset, length, file.size()));
    return std::string(file.substr(offset, length));
  };
}

// Calls `check` with what `read` makes of the input, unless it refuses.
template <typename Read, typename Check>
int Fuzz(const uint8_t* data, size_t size, const Read& read, const Check& check) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  decltype(read(input)) result;
  try {
    result = read(input);
  } catch (const Error& error) {
    Promise(error.code() != ErrorCode::kInternal);
    return 0;
  }
  check(result);
  return 0;
}

}  // namespace shardd
