// It is not for the library's users, who get channels from Daemon.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "shardd/base/error.h"
#include "shardd/client/channel.h"

namespace shardd {

// A channel that outlasts a restart of its daemon or a dropped connection. When its session fails
// with kUnavailable, it opens another with the same window, and asks again for every fetch that its
// caller has not yet been given. A model is named by its content, so the bytes are the same.
//
// Each lease keeps its own session's channel open. So a daemon that is still alive leaves those
// bytes in place, and no session hears of another's leases or segments.
class ReconnectingChannel : public Channel {
 public:
  struct Options {
    std::function<std::unique_ptr<Channel>(WindowRequest)> open;
    std::string daemon_name;
    // How long it goes on trying after a fetch is first interrupted. It always tries once.
    std::chrono::duration<double> patience{};
    // Whether leases lie in the daemon's memory, and not in the client's.
    bool shares_memory = false;
  };

  // A daemon that has no room for a new client is reported at once.
  ReconnectingChannel(Options options, WindowRequest window);

  uint64_t window() const override { return window_.least; }
  void Request(std::span<const Fetch> fetches) override;
  Lease Await(uint64_t id) override;

  // True once after the loss of a session that shared its memory. The holder of kept leases should
  // then let go and fetch them again. They stay valid, but they pin a dead daemon's arena while its
  // successor fills another, and the host may not have room for both.
  bool TakeCallToLetGo() { return std::exchange(calls_to_let_go_, false); }

 private:
  class Outage;

  Channel& Session() const;
  void Reconnect(Outage& outage, Error cause);
  void RequestAgain();

  Options options_;
  WindowRequest window_;
  std::shared_ptr<Channel> session_;  // Null once it has given up.
  // By id, each with its turn: a daemon fills a window in the order that it was asked.
  std::unordered_map<uint64_t, std::pair<uint64_t, Fetch>> unanswered_;
  uint64_t turns_ = 0;
  bool calls_to_let_go_ = false;
};

// A daemon removes its socket when it stops, so one that is missing is kUnavailable.
PacketSocket ConnectToLeaseSocket(const Path& path);

}  // namespace shardd
