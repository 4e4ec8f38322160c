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
// `packed` has room for `input` with its rows rounded up to kPackedRows.
inline constexpr int64_t kPackedRows = 16;
void Pack(Grid<const float> input, float* packed);

// Scales each row to a root mean square of one, and then by `weight`.
void RmsNorm(Grid<const float> input, const float* weight, float epsilon, float* out);

// gate = silu(gate) × up.
void Gate(Grid<float> gate, const float* up);

// Turns each pair (i, i + pairs) in each head of a row by that row's angle i.
void Rotate(Grid<float> heads, int64_t pairs, const float* cosines, const float* sines);

}  // namespace shardd::infer::simd
