#include "infer-client/ops/operations.h"

namespace shardd::infer {

template <typename Use>
void Operations::ForEachTileAndChunk(ChunkSpan input, const Matrix& matrix, const Use& use) {
  const at::ScalarType type = ScalarTypeOf(weights_.RowsOf(matrix.first_tile).type);
  Chunks prepared;
  for (const at::Tensor& chunk : input) prepared.push_back(kernels_.Prepare(chunk, type));
  for (size_t index = matrix.first_tile; index < matrix.end_tile; ++index) {
    const at::Tensor tile = weights_.Take(index);
    const Timeline::Span span(timeline_, Activity::kProduct, matrix.name);
    for (size_t chunk = 0; chunk < input.size(); ++chunk) {
      use(chunk, prepared[chunk], tile, weights_.RowsOf(index));
    }
  }
}

Chunks Operations::Normalise(ChunkSpan input, const Norm& norm) {
  Chunks out;
  for (const at::Tensor& chunk : input) {
    out.push_back(kernels_.RmsNorm(chunk, weights_[norm.weight], norm.epsilon));
  }
  return out;
}

Chunks Operations::Project(ChunkSpan input, const Linear& linear) {
  Chunks out;
  for (const at::Tensor& chunk : input) {
    out.push_back(kernels_.Empty(chunk.size(0), linear.weight.rows, kernels_.type()));
  }
  ProjectInto(out, input, linear, /*add=*/false);
  return out;
}

void Operations::AddProjection(ChunkSpan sum, ChunkSpan input, const Linear& linear) {
  ProjectInto(sum, input, linear, /*add=*/true);
}

void Operations::ProjectInto(ChunkSpan out, ChunkSpan input, const Linear& linear, bool add) {
  ForEachTileAndChunk(input, linear.weight,
                      [&](size_t chunk, const auto& prepared, const auto& tile, const Rows& rows) {
                        kernels_.Multiply(prepared, tile,
                                          out[chunk].narrow(1, rows.first, rows.count), add);
                      });
  if (!linear.bias) return;
  for (const at::Tensor& chunk : out) chunk.add_(weights_[*linear.bias]);
}

void Operations::ProjectInPieces(ChunkSpan input, const Matrix& matrix, const PieceSink& sink) {
  ForEachTileAndChunk(
      input, matrix, [&](size_t chunk, const auto& prepared, const auto& tile, const Rows& rows) {
        const at::Tensor piece = kernels_.Empty(input[chunk].size(0), rows.count, kernels_.type());
        kernels_.Multiply(prepared, tile, piece, /*add=*/false);
        sink(static_cast<int64_t>(chunk) * kChunkRows, rows.first, piece);
      });
}

void Operations::Gate(ChunkSpan gate, ChunkSpan up) {
  for (size_t chunk = 0; chunk < gate.size(); ++chunk) kernels_.Gate(gate[chunk], up[chunk]);
}

void Operations::Rotate(ChunkSpan heads, std::span<const Angles> angles) {
  for (size_t chunk = 0; chunk < heads.size(); ++chunk)
    kernels_.Rotate(heads[chunk], angles[chunk]);
}

void Operations::Attend(KvCache& cache, ChunkSpan queries, ChunkSpan keys, ChunkSpan values) {
  const Timeline::Span span(timeline_, Activity::kAttention);
  for (size_t chunk = 0; chunk < queries.size(); ++chunk) {
    kernels_.Attend(queries[chunk], cache.Append(keys[chunk], values[chunk]));
  }
}

}  // namespace shardd::infer
