#include "shardd/base/size.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "shardd/base/error.h"

namespace shardd {
namespace {

std::optional<double> UnitBytes(std::string_view text) {
  std::string unit;
  for (const char letter : text) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return std::nullopt;
  unit.erase(0, 1);
  if (unit.empty() || unit == "i" || unit == "ib") return std::pow(1024.0, power + 1);
  if (unit == "b") return std::pow(1000.0, power + 1);
  return std::nullopt;
}

}  // namespace

uint64_t ParseSize(std::string_view text) {
  constexpr double kLargest = 0x1p60;
  double number = 0;
  const auto [rest, status] = std::from_chars(text.begin(), text.end(), number);
  const std::optional<double> unit = UnitBytes({rest, text.end()});
  if (status != std::errc() || !unit || !(number >= 0) || number * *unit > kLargest) {
    Fail(ErrorCode::kUsage, "'{}' is not a size: write it like 512MiB, 2G or 1.5gb", text);
  }
  return static_cast<uint64_t>(std::llround(number * *unit));
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return std::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= kKiB; ++unit) value /= kKiB;
  return std::format("{:.{}f} {}", value, value < 10 ? 2 : 1, kUnits.at(unit));
}

std::string FormatSizeFlag(uint64_t bytes) { return std::format("{}MiB", DivideUp(bytes, kMiB)); }

}  // namespace shardd
