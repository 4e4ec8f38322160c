#pragma once

#include <list>
#include <mutex>

#include "shardd/base/packet_socket.h"
#include "shardd/server/session.h"

namespace shardd {

// Serves sessions to clients on this host, which map the arena and read it in place. A client's
// leases end when it releases them or closes its socket, and never sooner. Thread-safe.
class LeaseServer {
 public:
  explicit LeaseServer(RamTier& ram);
  // Disconnects every client.
  ~LeaseServer();

  // Serves one session on `socket`, in the background.
  void Serve(PacketSocket socket, ModelFinder find_model);

 private:
  class Connection;

  RamTier& ram_;

  std::mutex mutex_;
  std::list<Connection> connections_;
};

}  // namespace shardd
