#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "infer-client/model/architecture.h"
#include "infer-client/ops/operations.h"

namespace shardd::infer {

// Takes one sequence through a model, a pass at a time. Each call must first be announced to the
// weights, with the number of tiles that it takes.
class Forward {
 public:
  // The sequence may grow to `positions`. All that is passed by reference must outlive it.
  Forward(const Architecture& model, Weights& weights, Kernels& kernels, Timeline& timeline,
          at::Device device, int64_t positions, int64_t rows_at_once);

  // Each appends `tokens`. `length` is that of the sequence once all of its prompt is in.
  void Absorb(std::span<const Token> tokens, int64_t length);
  // The logits of the last token, in fp32.
  at::Tensor Predict(std::span<const Token> tokens, int64_t length);
  // The logits of every token.
  void Score(std::span<const Token> tokens, int64_t length, const Operations::PieceSink& sink);

  size_t tiles_to_absorb() const { return TilesOf(body_.back()).second; }
  size_t tiles_to_predict() const { return model_.head.weight.end_tile; }

 private:
  Chunks RunBody(std::span<const Token> tokens, int64_t length);
  void Run(std::span<const Block> blocks, ChunkSpan hidden, std::span<const Angles> angles);
  void Apply(const Attention& block, ChunkSpan hidden, std::span<const Angles> angles);
  void Apply(const GatedMlp& block, ChunkSpan hidden, std::span<const Angles> angles);

  const Architecture& model_;
  // The tail follows the last attention, so it matters only to tokens whose logits are wanted.
  std::span<const Block> body_;
  std::span<const Block> tail_;
  Weights& weights_;
  Operations operations_;
  at::Device device_;
  size_t chunks_per_step_;
  std::map<const Attention*, KvCache> caches_;
  int64_t position_ = 0;
};

}  // namespace shardd::infer
