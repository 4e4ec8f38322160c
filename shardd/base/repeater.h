#pragma once

#include <functional>
#include <thread>

#include "shardd/base/duration.h"

namespace shardd {

// Does some work after each interval, on a thread of its own, for as long as it lives. A failure is
// logged, and the work is tried again the next time.
class Repeater {
 public:
  Repeater(Duration interval, std::function<void()> work);

 private:
  std::jthread thread_;
};

// Returns false, at once, if it is asked to stop.
bool SleepFor(Duration duration, const std::stop_token& stop);

}  // namespace shardd
