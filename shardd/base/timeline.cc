#include "shardd/base/timeline.h"

#include "shardd/base/json.h"

namespace shardd {

void Timeline::Record(Activity activity, std::string_view label, Clock::time_point start) {
  constexpr size_t kMostEvents = 1'000'000;
  const double seconds = SecondsSince(start);
  seconds_.at(static_cast<size_t>(activity)) += seconds;
  if (tracing_ && events_.size() < kMostEvents) {
    events_.push_back({.activity = activity,
                       .label = std::string(label),
                       .start = std::chrono::duration<double>(start - origin_).count(),
                       .seconds = seconds});
  }
}

std::string Timeline::Trace() const {
  constexpr double kMicroseconds = 1e6;
  std::string trace = R"({"traceEvents":[)";
  for (const Event& event : events_) {
    const char* name = kNames.at(static_cast<size_t>(event.activity));
    trace += &event == events_.data() ? "\n" : ",\n";
    trace += ToText({{"name", name},
                     {"ph", "X"},
                     {"ts", event.start * kMicroseconds},
                     {"dur", event.seconds * kMicroseconds},
                     {"pid", 1},
                     {"tid", 1},
                     {"args", {{"of", event.label}}}});
  }
  return trace + "\n]}\n";
}

}  // namespace shardd
