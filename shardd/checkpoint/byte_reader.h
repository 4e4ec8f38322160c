#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "shardd/base/error.h"

namespace shardd {

// Takes fields from the front of some bytes, and fails where they end. It owns nothing.
class ByteReader {
 public:
  // `what` names the bytes in that failure.
  ByteReader(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  size_t left() const { return rest_.size(); }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) Fail(ErrorCode::kCorrupt, "{} is truncated", what_);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Little-endian, of up to 8 bytes.
  uint64_t Number(size_t size) {
    uint64_t number = 0;
    std::memcpy(&number, Take(size).data(), size);
    return number;
  }

  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace shardd
