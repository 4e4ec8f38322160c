#pragma once

#include <memory>

#include "shardd/server/caller.h"
#include "shardd/server/server.h"

namespace shardd {

class Node;

// One gRPC server. gRPC does not say who is behind a Unix socket, so each local caller has its own.
class Endpoint {
 public:
  Endpoint(Node& node, const Caller& caller);
  Endpoint(Node& node, const Server::Tcp& tcp);
  ~Endpoint();

  // Takes a connected stream socket.
  void Serve(Descriptor socket) const;
  int port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardd
