// A session with a daemon, through which one model's bytes arrive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "shardd/base/digest.h"
#include "shardd/base/mapping.h"
#include "shardd/base/packet_socket.h"
#include "shardd/format/protocol.h"

namespace shardd {

struct Leased {
  // They may start at any address.
  std::span<const std::byte> bytes;
  // The segment that they lie in, for a device that registers the memory it copies from.
  std::shared_ptr<const Mapping> segment;
  // Whether they lie outside the session's window, so that holding them stalls nothing.
  bool kept = false;
};

// The bytes stay in place and unchanged until the last copy goes, which may be on any thread. A
// lease must not outlive its channel.
using Lease = std::shared_ptr<const Leased>;

struct Fetch {
  uint64_t id = 0;  // Above zero, and never used twice.
  Range range;
  bool keep = false;
};

// The room that a session asks the daemon to reserve for its leases.
struct WindowRequest {
  uint64_t least = 0;
  uint64_t wanted = 0;
};

// For one thread at a time. After any failure it is of no further use.
class Channel {
 public:
  virtual ~Channel() = default;

  // What the daemon granted. The LeaseCost of the fetches under way and of the leases held, other
  // than kept ones, must stay within it: a fetch past it waits for a release.
  virtual uint64_t window() const = 0;

  virtual void Request(std::span<const Fetch> fetches) = 0;
  // Blocks until the bytes of a requested fetch are there and checked.
  virtual Lease Await(uint64_t id) = 0;
};

// A session over a daemon's lease socket. Its leases point into the daemon's own memory.
std::unique_ptr<Channel> OpenSharedMemoryChannel(PacketSocket socket, const Digest& model,
                                                 WindowRequest window);

}  // namespace shardd
