#include "shardd/base/duration.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "shardd/base/error.h"

namespace shardd {
namespace {

struct Unit {
  std::string_view name;  // Any start of it or of its plural will do.
  int64_t seconds;
};

constexpr auto kUnits = std::to_array<Unit>(
    {{"weeks", 604'800}, {"days", 86'400}, {"hours", 3600}, {"minutes", 60}, {"seconds", 1}});

}  // namespace

Duration ParseDuration(std::string_view text) {
  std::string rest;
  for (const unsigned char c : text) {
    if (c != ' ') rest += static_cast<char>(std::tolower(c));
  }
  if (rest == "0") return {};
  double seconds = 0;
  do {
    double number = 0;
    const auto [end, status] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    rest.erase(0, end - rest.data());
    const std::string word = rest.substr(0, rest.find_first_of("0123456789"));
    rest.erase(0, word.size());
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const Unit& u) { return u.name.starts_with(word); });
    if (status != std::errc() || !(number >= 0) || word.empty() || unit == kUnits.end()) {
      Fail(ErrorCode::kUsage, "'{}' is not a duration: write it like 90m, 12h or 7d", text);
    }
    seconds += number * static_cast<double>(unit->seconds);
  } while (!rest.empty());
  return DurationOf(seconds);
}

Duration DurationOf(double seconds) {
  constexpr double kLongest = 100.0 * 365 * 86'400;
  if (std::isnan(seconds) || seconds < 0 || seconds > kLongest) {
    Fail(ErrorCode::kUsage, "a duration must be between 0 and 100 years");
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::string FormatDuration(Duration duration) {
  const int64_t seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  for (size_t i = 1; i + 1 < kUnits.size(); ++i) {
    const Unit& large = kUnits[i];
    const Unit& small = kUnits[i + 1];
    if (seconds < large.seconds) continue;
    const std::string text = std::format("{}{}", seconds / large.seconds, large.name.front());
    const int64_t rest = seconds % large.seconds / small.seconds;
    return rest == 0 ? text : std::format("{} {}{}", text, rest, small.name.front());
  }
  return std::format("{}s", seconds);
}

}  // namespace shardd
