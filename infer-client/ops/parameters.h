// What the operations are given besides their inputs. It is plain data, which a family fills in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "infer-client/weights/inventory.h"
#include "infer-client/weights/plan.h"

namespace shardd::infer {

struct Linear {
  Matrix weight;
  std::optional<Vector> bias;
};

struct Norm {
  Vector weight;
  double epsilon = 0;
};

struct Heads {
  // The positions that a KV cache keeps for a sequence of `length`.
  int64_t CachedPositions(int64_t length) const {
    return window ? std::min(length, *window - 1 + kChunkRows) : length;
  }

  int64_t queries = 0;
  int64_t keys = 0;
  int64_t size = 0;
  // How many tokens each one sees, itself included. Without it, all before it.
  std::optional<int64_t> window;
};

// The rotary embedding. Pair i of a head turns by theta^(-2i / head_size) for each position, unless
// a scaling slows it down to reach a longer context than the `trained` one.
struct Rope {
  struct Plain {};
  // All pairs slow down. Only the first `turning_pairs` turn at all.
  struct Uniform {
    double factor = 1;
    int64_t turning_pairs = 0;
  };
  // Theta grows with the sequence, once that is longer than `trained`.
  struct Dynamic {
    double factor = 1;
    int64_t trained = 0;
  };
  // Slow pairs slow down, fast ones do not, and those between are blended by their turns...
  struct Llama3 {
    double factor = 1;
    int64_t trained = 0;
    double slow_turns = 0;
    double fast_turns = 0;
  };
  // ...or by their index.
  struct Yarn {
    double factor = 1;
    int64_t trained = 0;
    double slow_turns = 0;
    double fast_turns = 0;
    bool whole_pairs = true;
  };
  // Each pair has its own factor, from one list up to `trained` and from another past it.
  struct Long {
    std::vector<double> short_factors;
    std::vector<double> long_factors;
    int64_t trained = 0;
  };

  int64_t head_size = 0;
  double theta = 0;
  std::variant<Plain, Uniform, Dynamic, Llama3, Yarn, Long> scaling;
  double magnitude = 1;  // Of the cosines and sines.
  int64_t context = 0;   // The longest sequence that the model is meant for.
};

}  // namespace shardd::infer
