#pragma once

#include <functional>
#include <span>
#include <vector>

#include "infer-client/ops/kernels.h"
#include "infer-client/ops/kv_cache.h"
#include "infer-client/ops/parameters.h"
#include "infer-client/weights/weights.h"

namespace shardd::infer {

// The activations of consecutive tokens, kChunkRows to a tensor.
using Chunks = std::vector<at::Tensor>;
using ChunkSpan = std::span<const at::Tensor>;

// What blocks are made of. It hides tiles, leases and the device from them. A product takes each
// tile once, and applies it to every chunk before it takes the next.
class Operations {
 public:
  // Is given a piece of a product, with the row and the column at which that piece starts.
  using PieceSink = std::function<void(int64_t row, int64_t column, const at::Tensor& piece)>;

  Operations(Weights& weights, Kernels& kernels, Timeline& timeline)
      : weights_(weights), kernels_(kernels), timeline_(timeline) {}

  Chunks Normalise(ChunkSpan input, const Norm& norm);

  Chunks Project(ChunkSpan input, const Linear& linear);
  void AddProjection(ChunkSpan sum, ChunkSpan input, const Linear& linear);
  // For a result that is too large to hold.
  void ProjectInPieces(ChunkSpan input, const Matrix& matrix, const PieceSink& sink);

  // gate = silu(gate) × up.
  void Gate(ChunkSpan gate, ChunkSpan up);
  void Rotate(ChunkSpan heads, std::span<const Angles> angles);
  // Replaces each query by what it draws from its own token and those before it.
  void Attend(KvCache& cache, ChunkSpan queries, ChunkSpan keys, ChunkSpan values);

 private:
  template <typename Use>
  void ForEachTileAndChunk(ChunkSpan input, const Matrix& matrix, const Use& use);
  void ProjectInto(ChunkSpan out, ChunkSpan input, const Linear& linear, bool add);

  Weights& weights_;
  Kernels& kernels_;
  Timeline& timeline_;
};

}  // namespace shardd::infer
