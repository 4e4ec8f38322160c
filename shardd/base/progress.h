#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "shardd/base/timeline.h"

namespace shardd {

struct Progress {
  std::string step;  // Such as "downloading".
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;
};

// Hears of progress, from one thread at a time. It stops the work by throwing.
using ProgressListener = std::function<void(const Progress&)>;

// Adds up the work of several threads, and tells a listener about ten times a second.
class ProgressCounter {
 public:
  ProgressCounter(std::string step, uint64_t total_bytes, ProgressListener listener)
      : progress_{.step = std::move(step), .total_bytes = total_bytes},
        listener_(std::move(listener)) {}

  void Add(uint64_t bytes);

 private:
  std::mutex mutex_;
  Progress progress_;
  ProgressListener listener_;
  Clock::time_point last_told_;
};

// A listener that shows progress on standard error: a bar on a terminal, which is wiped when the
// listener goes, and an occasional line elsewhere.
ProgressListener ShowProgress();

}  // namespace shardd
