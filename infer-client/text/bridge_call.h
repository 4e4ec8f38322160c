// How C++ calls the Rust bridge.
#pragma once

#include <text_bridge.h>

#include <cstdint>
#include <string_view>

#include "shardd/base/error.h"

namespace shardd::infer {

// Rust checks for itself that the bytes are UTF-8.
inline rust::Slice<const uint8_t> BytesForRust(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.begin()), text.size()};
}

template <typename Call>
auto CallBridge(std::string_view failure, const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    Fail(ErrorCode::kInvalid, "{}: {}", failure, error.what());
  }
}

}  // namespace shardd::infer
