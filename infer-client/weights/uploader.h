#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "infer-client/weights/link.h"
#include "shardd/client/channel.h"

namespace shardd::infer {

// Copies leased bytes to a device, and holds each lease for as long as a copy reads from it.
// The link must be drained before this goes.
class Uploader {
 public:
  enum class Route : uint8_t {
    kAuto,
    kDirect,  // Straight from the lease's segment, which is pinned for that.
    kBounce,  // Through a pinned buffer of our own.
  };

  static constexpr size_t kBounceBuffers = 4;

  // No lease is longer than `largest`.
  Uploader(Link& link, Route route, uint64_t largest)
      : link_(link), route_(route), largest_(largest) {}

  // Queues the copy after `after`, and makes later arithmetic wait for it.
  void Send(const Lease& lease, std::byte* to, Link::Marker* after);

  // Lets go of the leases whose copies have ended.
  void Reap();
  // Waits until one more lease can go. Returns false if none is held.
  bool ReleaseOne();

  uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  struct Flight {
    Lease lease;
    std::shared_ptr<Link::Marker> landed;
  };
  struct Bounce {
    std::shared_ptr<std::byte> bytes;
    std::shared_ptr<Link::Marker> emptied;
  };
  // A segment's pins, which go before its mapping does.
  struct Pinned {
    std::shared_ptr<const Mapping> segment;
    std::map<uint64_t, std::shared_ptr<const void>> spans;  // By offset. Null if refused.
  };

  bool TryToPin(const Leased& lease);
  void SendDirectly(const Lease& lease, std::byte* to, Link::Marker* after);
  void SendThroughBounce(const Leased& lease, std::byte* to, Link::Marker* after);

  Link& link_;
  Route route_;
  uint64_t largest_;
  uint64_t bytes_sent_ = 0;
  std::map<const Mapping*, Pinned> pinned_;
  std::deque<Bounce> bounces_;  // The one that was used longest ago comes first.
  std::deque<Flight> flights_;
};

}  // namespace shardd::infer
