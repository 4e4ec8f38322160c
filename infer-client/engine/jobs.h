// What the engine does for its users. Nothing here shows libtorch to them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer-client/engine/budget.h"
#include "infer-client/engine/model.h"
#include "infer-client/engine/settings.h"
#include "shardd/base/timeline.h"

namespace shardd::infer {

// A model on a device, with the memory for one job.
struct Engine {
  const Model& model;
  const Device& device;
  const Budget& budget;
  Timeline& timeline;
};

struct Stats {
  double load_seconds = 0;
  double prefill_seconds = 0;  // It includes the first reading of the resident tiles.
  double decode_seconds = 0;
  int64_t passes = 0;
  uint64_t bytes_streamed = 0;  // From the daemon.
  uint64_t bytes_uploaded = 0;  // From the host to a GPU.
};

struct Generation {
  enum class End : uint8_t { kLength, kEndToken, kStopString };

  std::vector<Token> tokens;
  std::string text;
  End end = End::kLength;
  Stats stats;
};

// Is given each token with the text that it releases, and then, with no token, what was held back.
using Audience = std::function<void(std::optional<Token>, std::string_view)>;

// Continues `prompt`. Without a detokenizer there is no text.
Generation Generate(const Engine& engine, std::span<const Token> prompt, const Settings& settings,
                    Detokenizer* detokenizer, const Audience& show);

// Writes a safetensors file with one fp32 tensor, `logits`, of shape [positions, vocabulary].
// The file appears whole or not at all.
Stats WriteLogits(const Engine& engine, std::span<const Token> prompt, const Path& path);

}  // namespace shardd::infer
