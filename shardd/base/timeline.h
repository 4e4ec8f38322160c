#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardd {

using Clock = std::chrono::steady_clock;

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// What a client's thread is doing. A pass encloses the activities that follow it here.
enum class Activity : uint8_t { kLoad, kPass, kWait, kProduct, kAttention, kSample };

// Where one thread's time went: always as totals, and on request as a trace of every span.
class Timeline {
 public:
  // Times its own lifetime. `label` must outlive it.
  class Span {
   public:
    Span(Timeline& timeline, Activity activity, std::string_view label = {})
        : timeline_(timeline), activity_(activity), label_(label) {}
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() { timeline_.Record(activity_, label_, start_); }

   private:
    Timeline& timeline_;
    Activity activity_;
    std::string_view label_;
    Clock::time_point start_ = Clock::now();
  };

  // A trace keeps its first million spans.
  void StartTracing() { tracing_ = true; }

  double Seconds(Activity activity) const { return seconds_.at(static_cast<size_t>(activity)); }

  // The trace in Chrome's JSON format, which Perfetto opens.
  std::string Trace() const;

 private:
  struct Event {
    Activity activity;
    std::string label;
    double start;
    double seconds;
  };

  static constexpr std::array kNames = {"load", "pass", "wait", "product", "attention", "sample"};

  void Record(Activity activity, std::string_view label, Clock::time_point start);

  Clock::time_point origin_ = Clock::now();
  std::array<double, kNames.size()> seconds_{};
  bool tracing_ = false;
  std::vector<Event> events_;
};

}  // namespace shardd
