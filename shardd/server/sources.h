#pragma once

#include <memory>
#include <span>

#include "proto/store.pb.h"
#include "shardd/checkpoint/hub_checkpoint.h"
#include "shardd/server/caller.h"

namespace shardd {

// The checkpoints outside the store that one caller may have the daemon read. A shared daemon has
// rights of its own, which it must not lend.
class Sources {
 public:
  // `inboxes` are the folders that the daemon's configuration names.
  Sources(const Caller& caller, std::span<const Path> inboxes)
      : caller_(caller), inboxes_(inboxes) {}

  HubRequest Hub(const v1::HubRepository& hub) const;
  // For a shared daemon, each of its files must lie in an inbox and be the caller's to read.
  Folder Files(const Path& folder) const;
  std::unique_ptr<Source> Open(const v1::Source& source) const;

 private:
  bool IsInAnInbox(const Path& path) const;

  const Caller& caller_;
  std::span<const Path> inboxes_;
};

}  // namespace shardd
