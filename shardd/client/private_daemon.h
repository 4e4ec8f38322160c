#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "shardd/base/packet_socket.h"

namespace shardd {

// A `shardd` child that serves this process alone, and ends when it does, however it ends.
class PrivateDaemon {
 public:
  // Runs the `shardd` beside this program, or else the one on PATH.
  explicit PrivateDaemon(const std::optional<Path>& store);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  // A new connection for kConnectGrpc or kConnectLeases.
  Descriptor Connect(std::string_view kind) const;

 private:
  PrivateDaemon(const std::optional<Path>& store, std::pair<Descriptor, Descriptor> lifeline);

  PacketSocket lifeline_;
  pid_t child_ = 0;
};

}  // namespace shardd
