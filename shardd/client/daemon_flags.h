#pragma once

#include <optional>
#include <string>

#include "shardd/client/daemon.h"

namespace CLI {
class App;
}

namespace shardd {

// The flags with which every command picks its daemon.
class DaemonFlags {
 public:
  void AddTo(CLI::App& command);

  // In order: the flags, their environment variables, the address in /etc/shardd/address, and a
  // private daemon on the user's own store.
  Daemon Connect() const;

  // Another daemon than the one that was named, with the same patience.
  Daemon ConnectTo(const std::string& address) const;

  // A private daemon on the store that was named, or else on the user's own.
  Daemon StartPrivate() const;

 private:
  std::optional<std::string> Address() const;

  std::optional<std::string> address_;
  std::optional<std::string> store_;
  double patience_seconds_ = 60;
};

}  // namespace shardd
