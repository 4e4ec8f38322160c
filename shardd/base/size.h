// Counts of bytes: their units, their rounding and how people write them.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace shardd {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// The unit of memory mappings, and the alignment that direct reads need.
inline constexpr uint64_t kPageBytes = 4 * kKiB;

template <std::integral T>
constexpr T DivideUp(T value, std::type_identity_t<T> step) {
  return (value + step - 1) / step;
}

template <std::integral T>
constexpr T RoundUp(T value, std::type_identity_t<T> step) {
  return DivideUp(value, step) * step;
}

template <std::integral T>
constexpr T RoundDown(T value, std::type_identity_t<T> step) {
  return value / step * step;
}

// Reads "512MiB", "2G" or "1.5gb". K, M, G and T are powers of 1024, alone or before "iB", as in
// Slurm and Docker. Before a plain "B" they are powers of 1000.
uint64_t ParseSize(std::string_view text);

// "1.50 GiB".
std::string FormatSize(uint64_t bytes);

// "97MiB": rounded up, so that it is enough when it is given back as a flag.
std::string FormatSizeFlag(uint64_t bytes);

}  // namespace shardd
