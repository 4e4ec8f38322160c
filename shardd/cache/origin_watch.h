#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

#include "shardd/base/duration.h"
#include "shardd/base/error.h"
#include "shardd/base/timeline.h"

namespace shardd {

// Waits for an origin that may hang or be away, and knows for how long it has been. A call to a
// hung NAS cannot be interrupted, so whoever must not hang leaves it to another thread.
// Thread-safe.
class OriginWatch : public std::enable_shared_from_this<OriginWatch> {
 public:
  struct Options {
    std::string name = "the store";
    // How long a job waits.
    Duration timeout = std::chrono::hours(1);
    // Fails with kUnavailable while the origin is not there.
    std::function<void()> probe = [] {};
  };

  // A wait that is worth telling of, and past which a cached answer will do.
  static constexpr std::chrono::seconds kNotable{5};

  explicit OriginWatch(Options options) : options_(std::move(options)) {}

  Duration timeout() const { return options_.timeout; }
  // The age of the oldest call that is under way, or of the outage that the last one met.
  Duration stalled_for() const;
  // Whether a call has gone unanswered, with no word that the origin is away.
  bool is_hung() const;
  // For a job that has waited this long.
  std::string Notice(Duration waited) const;
  Error TimedOut() const;

  // Calls `work` on this thread, again and again while the origin is away, until `deadline`. Any
  // other failure is thrown, after a second try.
  void Persist(Clock::time_point deadline, const std::function<void()>& work);

  // Calls `work` once on a thread that may be left behind, so it must own what it uses. Fails with
  // kUnavailable after `patience`, and sooner if another call hangs already.
  template <typename Work>
  auto Try(Duration patience, Work work) {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(
        [self = shared_from_this(), work = std::move(work)]() mutable {
          const Call call(*self);
          return self->Noting(work);
        });
    auto result = task->get_future();
    if (result.wait_for(Start([task] { (*task)(); }, patience)) != std::future_status::ready) {
      FailSilent();
    }
    return result.get();
  }

  // Tries until the time-out, or until `is_wanted` turns false.
  template <typename Work>
  auto Await(const Work& work, const std::function<bool()>& is_wanted) {
    const auto result = std::make_shared<std::optional<decltype(work())>>();
    AwaitDone([result, work] { *result = work(); }, is_wanted);
    return std::move(**result);
  }

  // Ends every wait that can be ended.
  void Stop() { stop_.request_stop(); }

 private:
  class Call {
   public:
    explicit Call(OriginWatch& watch);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    OriginWatch& watch_;
    std::multiset<Clock::time_point>::iterator start_;
  };

  template <typename Work>
  auto Noting(Work& work) {
    try {
      auto result = work();
      NoteOutage("");
      return result;
    } catch (const Error& error) {
      NoteOutage(error.code() == ErrorCode::kUnavailable ? error.what() : "");
      throw;
    }
  }

  // Returns how long to wait for it.
  Duration Start(std::function<void()> task, Duration patience);
  void AwaitDone(std::function<void()> work, const std::function<bool()>& is_wanted);
  // An empty reason ends the outage.
  void NoteOutage(const std::string& reason);
  [[noreturn]] void FailSilent() const;

  const Options options_;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::multiset<Clock::time_point> calls_;
  std::optional<Clock::time_point> away_since_;
  std::string reason_;
};

}  // namespace shardd
