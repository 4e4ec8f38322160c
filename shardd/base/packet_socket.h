#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "shardd/base/descriptor.h"
#include "shardd/base/file.h"

namespace shardd {

struct Packet {
  std::string bytes;
  Descriptor attachment;
};

// A Unix socket that keeps messages whole and can carry a descriptor with each.
// One thread may send while another receives.
class PacketSocket {
 public:
  static constexpr size_t kLargestPacket = 65'536;

  static PacketSocket Connect(const Path& path);
  // With SOCK_STREAM, what it accepts is only good for Release.
  static PacketSocket Listen(const Path& path, int type);

  explicit PacketSocket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  Descriptor Release() && { return std::move(descriptor_); }

  // `bytes` is not empty. Returns false if the other end has gone.
  bool Send(std::string_view bytes, const Descriptor* attachment = nullptr) const;
  // Both block, and return nothing once either end has shut down.
  std::optional<Packet> Receive() const;
  std::optional<PacketSocket> Accept() const;

  // The other end receives what was sent so far, and then nothing.
  void StopSending() const;
  // Blocks until the other end has closed, or this one has shut down.
  void AwaitHangUp() const;
  // Wakes every thread that is blocked on this socket.
  void Shutdown() const;

 private:
  Descriptor descriptor_;
};

// Two connected Unix sockets of `type`, such as SOCK_SEQPACKET.
std::pair<Descriptor, Descriptor> SocketPair(int type);

}  // namespace shardd
