#pragma once

#include <optional>
#include <string>

#include "infer-client/model/network.h"
#include "infer-client/text/tokenizer.h"
#include "shardd/client/daemon_flags.h"

namespace shardd::infer {

// What MODEL names on a command line, opened through a daemon and understood.
struct Model {
  // Whether a Hub id that no store has yet is imported, or only described.
  enum class Need : uint8_t { kWeights, kDescription };

  // `name` is a folder, a name in the store, or a Hub id.
  static Model Open(const std::string& name, const DaemonFlags& flags, Need need);

  // Nothing, if it has no tokenizer.json.
  std::optional<Tokenizer> LoadTokenizer() const;

  Daemon daemon;
  OpenedModel opened;
  Network network;
};

}  // namespace shardd::infer
