// Lengths of time, as people write them.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace shardd {

using Duration = std::chrono::nanoseconds;

// Reads "90m", "12h", "7d", "1h30m" or "0". The units are s, m, h, d and w.
Duration ParseDuration(std::string_view text);

// "7d" or "1h 30m": the two largest units.
std::string FormatDuration(Duration duration);

// Fails if it is below zero or over a hundred years.
Duration DurationOf(double seconds);
inline double SecondsIn(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// The time since 1970.
inline Duration WallTime() { return std::chrono::system_clock::now().time_since_epoch(); }

}  // namespace shardd
