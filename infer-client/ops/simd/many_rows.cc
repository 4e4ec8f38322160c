// Products for prompts. The input is transposed once, so that a vector holds one column of several
// tokens. The weights then need no packing, only widening, which is done a strip at a time in L1.
#include <algorithm>

#include "infer-client/weights/plan.h"

#define HWY_TARGET_INCLUDE "infer-client/ops/simd/many_rows.cc"
#include <hwy/foreach_target.h>

#include "infer-client/ops/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {
namespace {

// The sums of a strip's rows with two vectors of tokens fill three quarters of the registers.
constexpr int64_t kStripRows = HWY_REGISTERS * 3 / 8;
constexpr int64_t kStripDepth = 256;
constexpr int64_t kTaskRows = 24;
constexpr int64_t kCacheLine = 64;

using Strip = float[kStripRows][kStripDepth];
using Sums = float[kChunkRows];  // For one row of weights.

// to = fromᵀ, or to += fromᵀ.
template <bool kAdd>
void Transpose(Grid<const float> from, float* to, int64_t to_stride) {
  const hn::FixedTag<float, 4> four;
  const auto put = [&](auto values, float* place) HWY_ATTR {
    hn::StoreU(kAdd ? hn::Add(values, hn::LoadU(four, place)) : values, four, place);
  };
  const int64_t whole_rows = RoundDown(from.rows, 4);
  const int64_t whole_columns = RoundDown(from.columns, 4);
  for (int64_t column = 0; column < whole_columns; column += 4) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      const auto get = [&](int64_t i)
                           HWY_ATTR { return hn::LoadU(four, from.Row(row + i) + column); };
      const auto even_left = hn::InterleaveLower(four, get(0), get(2));
      const auto odd_left = hn::InterleaveLower(four, get(1), get(3));
      const auto even_right = hn::InterleaveUpper(four, get(0), get(2));
      const auto odd_right = hn::InterleaveUpper(four, get(1), get(3));
      float* corner = to + (column * to_stride) + row;
      put(hn::InterleaveLower(four, even_left, odd_left), corner);
      put(hn::InterleaveUpper(four, even_left, odd_left), corner + to_stride);
      put(hn::InterleaveLower(four, even_right, odd_right), corner + (2 * to_stride));
      put(hn::InterleaveUpper(four, even_right, odd_right), corner + (3 * to_stride));
    }
  }
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < from.columns; ++column) {
      float& place = to[(column * to_stride) + row];
      place = from.Row(row)[column] + (kAdd ? place : 0);
    }
  }
}

// A panel is kLanes tokens, column by column.
void Pack(Grid<const float> input, float* packed) {
#pragma omp parallel for
  for (int64_t first = 0; first < input.rows; first += kLanes) {
    float* panel = packed + (first * input.columns);
    const int64_t rows = std::min(kLanes, input.rows - first);
    if (rows < kLanes) std::fill_n(panel, kLanes * input.columns, 0.0F);
    Transpose<false>({input.Row(first), rows, input.columns, input.stride}, panel, kLanes);
  }
}

// Adds the products of a strip and kPanels panels to `sums`, from column `token` on.
template <int64_t kPanels>
HWY_INLINE void Accumulate(const Strip& strip, int64_t depth, const float* panels,
                           int64_t panel_size, Sums* sums, int64_t token) {
  Lanes held[kStripRows][kPanels];
  HWY_UNROLL(16) for (int64_t row = 0; row < kStripRows; ++row) {
    HWY_UNROLL(2) for (int64_t i = 0; i < kPanels; ++i) {
      held[row][i] = hn::Load(kFloats, &sums[row][token + (i * kLanes)]);
    }
  }
  HWY_UNROLL(2) for (int64_t at = 0; at < depth; ++at) {
    Lanes values[kPanels];
    HWY_UNROLL(2) for (int64_t i = 0; i < kPanels; ++i) {
      values[i] = hn::LoadU(kFloats, panels + (i * panel_size) + (at * kLanes));
    }
    HWY_UNROLL(16) for (int64_t row = 0; row < kStripRows; ++row) {
      const Lanes weight = hn::Set(kFloats, strip[row][at]);
      HWY_UNROLL(2) for (int64_t i = 0; i < kPanels; ++i) {
        held[row][i] = hn::MulAdd(weight, values[i], held[row][i]);
      }
    }
  }
  HWY_UNROLL(16) for (int64_t row = 0; row < kStripRows; ++row) {
    HWY_UNROLL(2) for (int64_t i = 0; i < kPanels; ++i) {
      hn::Store(held[row][i], kFloats, &sums[row][token + (i * kLanes)]);
    }
  }
}

// Rows past the end of `weights` repeat the last one. Their sums are never used.
template <typename Weight>
HWY_INLINE void WidenStrip(Grid<const Weight> weights, Strip& strip) {
  for (int64_t row = 0; row < kStripRows; ++row) {
    const Weight* from = weights.Row(std::min(row, weights.rows - 1));
    for (int64_t at = 0; at < weights.columns; at += kLanes) {
      hn::Store(Widen(from + at, weights.columns - at), kFloats, &strip[row][at]);
    }
  }
}

// Multiplies every token by a part of the weights that starts at column `at`.
template <typename Weight>
HWY_INLINE void MultiplyStrip(const Product& product, Grid<const Weight> weights, int64_t at,
                              const Weight* upcoming, Sums* sums) {
  HWY_ALIGN Strip strip;
  WidenStrip(weights, strip);
  const int64_t tokens = product.out.rows;
  const int64_t rounds = DivideUp(tokens, 2 * kLanes);
  for (int64_t round = 0; round < rounds; ++round) {
    // A little in each round, so that waiting for memory hides behind the arithmetic.
    for (int64_t row = round; row < kStripRows; row += rounds) {
      for (int64_t i = 0; i < kStripDepth; i += kCacheLine / sizeof(Weight)) {
        __builtin_prefetch(upcoming + (row * weights.stride) + i, 0, 2);
      }
    }
    const int64_t token = round * 2 * kLanes;
    const float* panels = product.input + (token * product.depth) + (at * kLanes);
    if (tokens - token > kLanes) {
      Accumulate<2>(strip, weights.columns, panels, kLanes * product.depth, sums, token);
    } else {
      Accumulate<1>(strip, weights.columns, panels, 0, sums, token);
    }
  }
}

template <typename Weight>
HWY_NOINLINE void RunTask(const Product& product, const Weight* weights, int64_t first) {
  const int64_t depth = product.depth;
  const int64_t rows = std::min(kTaskRows, product.out.columns - first);
  HWY_ALIGN Sums sums[kTaskRows];
  for (Sums& row : sums) std::fill_n(row, RoundUp(product.out.rows, kLanes), 0.0F);

  for (int64_t at = 0; at < depth; at += kStripDepth) {
    for (int64_t row = 0; row < rows; row += kStripRows) {
      const Weight* start = weights + ((first + row) * depth) + at;
      const Weight* upcoming = row + kStripRows < rows ? start + (kStripRows * depth)
                                                       : start - (row * depth) + kStripDepth;
      MultiplyStrip<Weight>(product, {start, rows - row, std::min(kStripDepth, depth - at), depth},
                            at, upcoming, &sums[row]);
    }
  }
  const Grid<const float> result{sums[0], rows, product.out.rows, kChunkRows};
  (product.add ? Transpose<true> : Transpose<false>)(result, product.out.data + first,
                                                     product.out.stride);
}

void MultiplyMany(const Product& product) {
  WithWeights(product, [&](const auto* weights) {
#pragma omp parallel for schedule(dynamic)
    for (int64_t first = 0; first < product.out.columns; first += kTaskRows) {
      RunTask(product, weights, first);
    }
  });
}

}  // namespace
}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardd::infer::simd {

HWY_EXPORT(Pack);
HWY_EXPORT(MultiplyMany);

void Pack(Grid<const float> input, float* packed) { HWY_DYNAMIC_DISPATCH(Pack)(input, packed); }
void MultiplyMany(const Product& product) { HWY_DYNAMIC_DISPATCH(MultiplyMany)(product); }

}  // namespace shardd::infer::simd
#endif
