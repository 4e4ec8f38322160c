// Many files in a store say what they are in their names, as fields with dots between them. A
// name that does not parse is some other program's, and is left alone.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "shardd/base/digest.h"
#include "shardd/base/duration.h"

namespace shardd {

// Empty if there is no such field.
inline std::string_view FieldOf(std::string_view name, int number) {
  for (; number > 0; --number) name = name.contains('.') ? name.substr(name.find('.') + 1) : "";
  return name.substr(0, name.find('.'));
}

inline std::optional<Digest> DigestIn(std::string_view field) {
  if (field.size() != 2 * sizeof(Digest) ||
      field.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  return Digest::FromHex(field);
}

// Whether PendingPath made this name.
inline bool IsPending(std::string_view name) { return name.starts_with(".pending-"); }

inline std::optional<Duration> TimeIn(std::string_view field) {
  int64_t nanoseconds = 0;
  const auto [end, status] = std::from_chars(field.begin(), field.end(), nanoseconds);
  if (status != std::errc() || end != field.end() || nanoseconds < 0) return std::nullopt;
  return Duration(nanoseconds);
}

}  // namespace shardd
