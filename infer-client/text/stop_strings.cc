#include "infer-client/text/stop_strings.h"

#include <algorithm>

namespace shardd::infer {

std::string StopStrings::Add(std::string_view text) {
  if (stopped_) return "";
  held_ += text;
  size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
  if (end != std::string::npos) {
    stopped_ = true;
    return Finish().substr(0, end);
  }
  const auto starts_a_stop = [&](size_t at) {
    const std::string_view rest = std::string_view(held_).substr(at);
    return std::ranges::any_of(stops_,
                               [&](const std::string& stop) { return stop.starts_with(rest); });
  };
  for (end = 0; end < held_.size() && !starts_a_stop(end);) ++end;
  std::string safe = held_.substr(0, end);
  held_.erase(0, end);
  return safe;
}

}  // namespace shardd::infer
