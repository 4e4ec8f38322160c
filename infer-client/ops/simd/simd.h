// The CPU's kernels. Highway picks the widest instructions at run time, and OpenMP runs the
// threads. Sums are in fp32, in an order that does not depend on the number of threads.
#pragma once

#include <cstdint>

#include "infer-client/weights/inventory.h"

namespace shardd::infer::simd {

template <typename Element>
struct Grid {
  Element* Row(int64_t row) const { return data + (row * stride); }

  Element* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// out = input × weightsᵀ, or with `add`, out += input × weightsᵀ.
struct Product {
  const float* input = nullptr;
  const void* weights = nullptr;  // out.columns rows of `depth`, at any address.
  FloatType type = FloatType::kFloat32;
  int64_t depth = 0;
  Grid<float> out;
  bool add = false;
};

// Up to this many rows of input, a product is bound by the speed at which weights leave memory.
inline constexpr int64_t kFewRows = 8;

// The input is in plain rows.
void MultiplyFew(const Product& product);

// The input has been through Pack, and has at most kChunkRows rows.
void MultiplyMany(const Product& product);
// The same, where each 32 bits of the input and of the "fp32" weights are a pair of bf16. It is
// twice as fast, and only for a processor that has the instruction.
void MultiplyManyPairs(const Product& product);
bool CanMultiplyPairs();
// `packed` has room for `input` with its rows rounded up to kPackedRows.
inline constexpr int64_t kPackedRows = 16;
void Pack(Grid<const float> input, float* packed);

// The queries are those of the last tokens in the cache.
struct Attention {
  Grid<float> queries;          // [tokens, query heads × head_size]
  const float* keys = nullptr;  // Each head is [positions, head_size].
  const float* values = nullptr;
  int64_t key_heads = 0;
  int64_t head_stride = 0;
  int64_t head_size = 0;
  int64_t positions = 0;
  int64_t window = 0;  // How many tokens each one sees, itself included.
};

// Replaces each query by what it draws from the tokens that it sees.
void Attend(const Attention& attention);

// Scales each row to a root mean square of one, and then by `weight`.
void RmsNorm(Grid<const float> input, const float* weight, float epsilon, float* out);

// gate = silu(gate) × up.
void Gate(Grid<float> gate, const float* up);

// Turns each pair (i, i + pairs) in each head of a row by that row's angle i.
void Rotate(Grid<float> heads, int64_t pairs, const float* cosines, const float* sines);

}  // namespace shardd::infer::simd
