#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "infer-client/model/architecture.h"
#include "shardd/client/daemon.h"

namespace shardd::infer {

// The steps apply in this order, as in transformers.
struct Sampling {
  double repetition_penalty = 1;
  double temperature = 0;  // Zero is greedy.
  int64_t top_k = 0;       // Zero keeps all.
  double top_p = 1;
  double min_p = 0;
  uint64_t seed = 0;
};

// What a user asks for. The model's generation_config.json decides the rest.
struct Preferences {
  std::optional<double> repetition_penalty;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<uint64_t> seed;
  std::vector<std::string> stops;
  bool ignore_eos = false;
};

// How to choose tokens, and when to end.
struct Settings {
  static Settings For(const OpenedModel& model, const Preferences& preferences);

  Sampling sampling;
  std::vector<Token> end_tokens;
  std::vector<std::string> stops;
  // For benchmarks: these take the place of the first tokens that are chosen.
  std::vector<Token> forced_tokens;
};

}  // namespace shardd::infer
