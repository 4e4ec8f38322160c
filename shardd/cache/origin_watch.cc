#include "shardd/cache/origin_watch.h"

#include <thread>
#include <utility>

#include "shardd/base/log.h"
#include "shardd/base/repeater.h"

namespace shardd {

OriginWatch::Call::Call(OriginWatch& watch) : watch_(watch) {
  const std::scoped_lock lock(watch.mutex_);
  start_ = watch.calls_.insert(Clock::now());
}

OriginWatch::Call::~Call() {
  const std::scoped_lock lock(watch_.mutex_);
  watch_.calls_.erase(start_);
}

Duration OriginWatch::stalled_for() const {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  const Duration oldest_call = calls_.empty() ? Duration() : now - *calls_.begin();
  return std::max(oldest_call < kNotable ? Duration() : oldest_call,
                  now - away_since_.value_or(now));
}

// Reads that wait out an outage are old too, but then a new call is answered at once.
bool OriginWatch::is_hung() const {
  const std::scoped_lock lock(mutex_);
  return !away_since_ && !calls_.empty() && Clock::now() - *calls_.begin() > kNotable;
}

std::string OriginWatch::Notice(Duration waited) const {
  const std::scoped_lock lock(mutex_);
  return std::format("waiting for {}, for {} of at most {}{}", options_.name,
                     FormatDuration(waited), FormatDuration(options_.timeout),
                     reason_.empty() ? "" : ": " + reason_);
}

// It is not kUnavailable, on which a client would connect again and wait anew.
Error OriginWatch::TimedOut() const {
  const std::scoped_lock lock(mutex_);
  return {ErrorCode::kIo,
          std::format("gave up on {} after {}, the daemon's --store-timeout{}", options_.name,
                      FormatDuration(options_.timeout), reason_.empty() ? "" : ": " + reason_)};
}

void OriginWatch::Persist(Clock::time_point deadline, const std::function<void()>& work) {
  constexpr std::chrono::milliseconds kPause(250);
  const Call call(*this);
  for (bool is_second_try = false;;) {
    try {
      work();
      NoteOutage("");
      return;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnavailable) {
        NoteOutage(error.what());
      } else {
        try {
          options_.probe();
          // A file that was repaired or moved while it was open is found again.
          if (std::exchange(is_second_try, true)) throw;
          continue;
        } catch (const Error& outage) {
          if (outage.code() != ErrorCode::kUnavailable) throw;
          NoteOutage(outage.what());
        }
      }
    }
    is_second_try = false;
    if (Clock::now() >= deadline) throw TimedOut();
    if (!SleepFor(kPause, stop_.get_token()))
      Fail(ErrorCode::kUnavailable, "the daemon is stopping");
  }
}

Duration OriginWatch::Start(std::function<void()> task, Duration patience) {
  constexpr size_t kMostCalls = 512;
  std::unique_lock lock(mutex_);
  const bool is_full = calls_.size() >= kMostCalls;
  lock.unlock();
  if (is_full) FailSilent();
  std::thread(std::move(task)).detach();
  return is_hung() ? std::min<Duration>(patience, std::chrono::milliseconds(500)) : patience;
}

void OriginWatch::AwaitDone(std::function<void()> work, const std::function<bool()>& is_wanted) {
  const Clock::time_point deadline = Clock::now() + options_.timeout;
  const auto abandoned = std::make_shared<std::atomic<bool>>();
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [self = shared_from_this(), deadline, abandoned, work = std::move(work)] {
        self->Persist(deadline, [&] {
          if (*abandoned) throw std::runtime_error("no one waits for it");
          work();
        });
      });
  std::future<void> done = task->get_future();
  Start([task] { (*task)(); }, options_.timeout);
  while (done.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    *abandoned = Clock::now() >= deadline || stop_.stop_requested() || !is_wanted();
    if (*abandoned) throw TimedOut();
  }
  done.get();
}

void OriginWatch::NoteOutage(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (reason.empty() && away_since_) {
    LogInfo(options_.name + " is back");
    away_since_.reset();
  } else if (!reason.empty() && !away_since_) {
    LogWarning(reason);
    away_since_ = Clock::now();
  }
  reason_ = reason;
}

void OriginWatch::FailSilent() const {
  Fail(ErrorCode::kUnavailable, "{} does not answer", options_.name);
}

}  // namespace shardd
