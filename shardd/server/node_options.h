#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/duration.h"
#include "shardd/client/dial.h"

namespace shardd {

// docs/daemon.md describes each, as a flag.
struct NodeOptions {
  // At most one of the two.
  std::optional<Path> store;
  std::optional<std::string> upstream;
  Duration store_timeout = std::chrono::hours(1);

  // A private daemon has none of the rest.
  std::optional<Path> state_folder;
  std::optional<uint64_t> ram;
  uint64_t disk = 0;
  std::optional<uint64_t> pin_limit;
  std::vector<std::string> peers;
  Credentials credentials;  // For the upstream and the peers.
  std::vector<Path> inboxes;
};

}  // namespace shardd
