// What the commands about a node's caches have in common.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/json.h"
#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"

namespace shardd::ctl {

// What a command did on one node.
struct Outcome {
  OrderedJson json;
  std::string line;
};

// The flag --nodes, and the running daemons that it stands for: this node's if it is not given.
class Nodes {
 public:
  void AddTo(CLI::App& command);

  // Works on them all at once, and prints each one's outcome. Fails if any of them did.
  void Run(const CommonFlags& common, const std::function<Outcome(const Daemon&)>& work) const;

 private:
  std::optional<std::string> list_;
};

// Fails for a private daemon.
Daemon ConnectToRunningDaemon(const CommonFlags& common);

CLI::Option* AddTier(CLI::App& command, v1::Tier& tier, const std::string& help);
std::string NameOf(v1::Tier tier);

// Waits for a job to end, through restarts of its daemon. Fails unless it is done.
Outcome Follow(const Daemon& daemon, v1::Job job, const std::function<void(const v1::Job&)>& show);

}  // namespace shardd::ctl
