#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "shardd/base/descriptor.h"
#include "shardd/cache/reader.h"
#include "shardd/server/node_options.h"

namespace shardd {

namespace v1 {
class StatusReply;
class StatusRequest;
}  // namespace v1

// A running daemon. It serves from construction to destruction.
class Server {
 public:
  struct Tcp {
    std::string address;  // HOST:PORT
    // In PEM. Without them there is no TLS.
    std::string certificate;
    std::string key;
    // Without the first anyone may read, and without the second no one may change the store.
    std::string read_token;
    std::string write_token;
  };

  // A node's daemon, shared by its users.
  struct Shared {
    NodeOptions node;
    Path socket;
    std::optional<gid_t> socket_group;
    // Besides root and the daemon's own user. By default it is the group that can write the store.
    std::optional<gid_t> writers;
    std::optional<Tcp> tcp;
  };

  // A daemon for one parent process. It listens nowhere, and caches nothing.
  struct Private {
    NodeOptions node;
    Descriptor lifeline;
    // Called on another thread when the parent has gone.
    void (*orphaned)() = [] {};
  };

  Server(const Shared& options, ReadMethod read_method);
  Server(Private options, ReadMethod read_method);
  ~Server();

  // The TCP port, if it listens on one.
  int port() const;
  v1::StatusReply Status(const v1::StatusRequest& request) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardd
