#include "shardd/base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <iostream>
#include <memory>

#include "shardd/base/log.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

class Display {
 public:
  Display() = default;
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;
  ~Display() {
    if (bar_shown_) std::cerr << kClearLine;
  }

  void Show(const Progress& progress) {
    constexpr uint64_t kBarWidth = 20;
    constexpr double kSecondsBetweenLines = 10;
    if (progress.step != step_) {
      step_ = progress.step;
      step_started_ = Clock::now();
    }
    const uint64_t total = std::max<uint64_t>(progress.total_bytes, 1);
    const uint64_t done = std::min(progress.done_bytes, total);
    std::string figures = std::format("{} of {}", FormatSize(done), FormatSize(total));
    if (const double seconds = SecondsSince(step_started_); seconds > 0.5 && done > 0) {
      const double rate = static_cast<double>(done) / seconds;
      const std::chrono::seconds left(
          static_cast<int64_t>(static_cast<double>(total - done) / rate));
      figures += std::format(", {}/s, {:%T} left", FormatSize(static_cast<uint64_t>(rate)), left);
    }

    if (isatty(STDERR_FILENO) != 0) {
      const std::string filled(kBarWidth * done / total, '=');
      std::cerr << std::format("{}{} [{:{}}] {}", kClearLine, step_, filled, kBarWidth, figures);
      bar_shown_ = true;
    } else if (SecondsSince(last_line_) >= kSecondsBetweenLines) {
      LogInfo(std::format("{}: {}", step_, figures));
      last_line_ = Clock::now();
    }
  }

 private:
  std::string step_;
  Clock::time_point step_started_;
  Clock::time_point last_line_ = Clock::now();
  bool bar_shown_ = false;
};

}  // namespace

void ProgressCounter::Add(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  progress_.done_bytes += bytes;
  if (SecondsSince(last_told_) < 0.1) return;
  listener_(progress_);
  last_told_ = Clock::now();
}

ProgressListener ShowProgress() {
  return [display = std::make_shared<Display>()](const Progress& progress) {
    display->Show(progress);
  };
}

}  // namespace shardd
