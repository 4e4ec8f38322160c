// A model as plain data: its blocks in order, with the tensors of each.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "infer-client/ops/parameters.h"

namespace shardd::infer {

using Token = uint32_t;

// A block normalises the hidden state, computes something from it, and adds that to it.

struct Attention {
  Norm norm;
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  std::optional<Norm> query_norm;  // Over each head.
  std::optional<Norm> key_norm;
  Heads heads;
};

// down(silu(gate(x)) × up(x))
struct GatedMlp {
  Norm norm;
  Linear gate;
  Linear up;
  Linear down;
};

using Block = std::variant<Attention, GatedMlp>;

struct Architecture {
  int64_t vocabulary() const { return embedding.count; }
  int64_t width() const { return embedding.columns; }

  Rows embedding;
  std::vector<Block> blocks;
  Norm norm;
  Linear head;
  Rope rope;
};

// The inventory's tiles that a block uses, from the first up to the second.
std::pair<size_t, size_t> TilesOf(const Block& block);

}  // namespace shardd::infer
