#include "shardd/base/repeater.h"

#include <condition_variable>
#include <mutex>

#include "shardd/base/log.h"

namespace shardd {

Repeater::Repeater(Duration interval, std::function<void()> work)
    : thread_([interval, work = std::move(work)](const std::stop_token& stop) {
        while (SleepFor(interval, stop)) {
          try {
            work();
          } catch (const std::exception& error) {
            LogWarning(error.what());
          }
        }
      }) {}

bool SleepFor(Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace shardd
