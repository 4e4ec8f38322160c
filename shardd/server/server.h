#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/descriptor.h"
#include "shardd/base/file.h"
#include "shardd/cache/reader.h"

namespace shardd {

// A running daemon. It serves from construction to destruction.
class Server {
 public:
  // A node's daemon, shared by its users.
  struct Shared {
    Path store;
    Path socket;
    Path state_folder;
    uint64_t ram = 0;
    std::optional<std::string> listen;  // HOST:PORT
    // The folders from which it imports for those who cannot write the store.
    std::vector<Path> inboxes;
  };

  // A daemon for one parent process. It listens nowhere, and caches nothing.
  struct Private {
    std::optional<Path> store;
    Descriptor lifeline;
    // Called on another thread when the parent has gone.
    void (*orphaned)() = [] {};
  };

  Server(const Shared& options, ReadMethod read_method);
  Server(Private options, ReadMethod read_method);
  ~Server();

  // The TCP port, if it listens on one.
  int port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shardd
