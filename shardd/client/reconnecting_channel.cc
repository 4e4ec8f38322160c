#include "shardd/client/reconnecting_channel.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <thread>
#include <vector>

#include "shardd/base/log.h"

namespace shardd {

// Paces the attempts of one call. A daemon that lets the client attach and then fails again buys no
// more patience by it.
class ReconnectingChannel::Outage {
 public:
  // Returns when the next attempt is due, or fails with `cause`.
  void Pause(const Options& options, const Error& cause) {
    const Clock::time_point now = Clock::now();
    if (!start_) {
      start_ = now;
      LogWarning(
          std::format("{}; reconnecting for up to {:g} s", cause.what(), options.patience.count()));
      return;
    }
    const Seconds left = options.patience - (now - *start_);
    if (left <= Seconds::zero()) {
      Fail(cause.code(), "gave up on {} after {:g} s (--wait): {}", options.daemon_name,
           options.patience.count(), cause.what());
    }
    std::this_thread::sleep_for(std::min(pause_, left));
    pause_ = std::min(2 * pause_, kLongestPause);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds kLongestPause{1};

  std::optional<Clock::time_point> start_;
  Seconds pause_{0.02};
};

ReconnectingChannel::ReconnectingChannel(Options options, WindowRequest window)
    : options_(std::move(options)), window_(window) {
  try {
    session_ = options_.open(window_);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnavailable) throw;
    Outage outage;
    Reconnect(outage, error);
  }
  window_ = {.least = session_->window(), .wanted = session_->window()};
}

// Neither transport reports a loss here. The next Await does.
void ReconnectingChannel::Request(std::span<const Fetch> fetches) {
  for (const Fetch& fetch : fetches) unanswered_[fetch.id] = {++turns_, fetch};
  Session().Request(fetches);
}

Lease ReconnectingChannel::Await(uint64_t id) {
  struct Held {
    std::shared_ptr<Channel> session;  // First, so that it goes last.
    Lease lease;
  };
  for (Outage outage;;) {
    Channel& session = Session();
    try {
      const auto held = std::make_shared<Held>(session_, session.Await(id));
      unanswered_.erase(id);
      return {held, held->lease.get()};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
      calls_to_let_go_ = options_.shares_memory;
      Reconnect(outage, error);
      RequestAgain();
    }
  }
}

Channel& ReconnectingChannel::Session() const {
  if (!session_) Fail(ErrorCode::kUnavailable, "lost the connection to {}", options_.daemon_name);
  return *session_;
}

void ReconnectingChannel::Reconnect(Outage& outage, Error cause) {
  session_.reset();  // Unless a lease holds it, it ends now and gives its window back.
  for (;;) {
    outage.Pause(options_, cause);
    try {
      session_ = options_.open(window_);
      return;
    } catch (const Error& error) {
      // Room may come: the daemon may not yet have noticed that the lost session is over.
      if (error.code() != ErrorCode::kUnavailable && error.code() != ErrorCode::kExhausted) throw;
      cause = error;
    }
  }
}

void ReconnectingChannel::RequestAgain() {
  const std::map<uint64_t, Fetch> by_turn(std::from_range, unanswered_ | std::views::values);
  session_->Request(std::vector<Fetch>(std::from_range, by_turn | std::views::values));
}

PacketSocket ConnectToLeaseSocket(const Path& path) {
  try {
    return PacketSocket::Connect(path);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    throw Error(ErrorCode::kUnavailable, error.what());
  }
}

}  // namespace shardd
