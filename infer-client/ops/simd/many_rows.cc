// Products for prompts. The input is transposed once, so that a vector holds one column of several
// tokens. The weights then need no packing, only widening, which is done a strip at a time in L1.
#include <algorithm>

#include "infer-client/weights/plan.h"

#define HWY_TARGET_INCLUDE "infer-client/ops/simd/many_rows.cc"
#include <hwy/foreach_target.h>

#include "infer-client/ops/simd/vectors-inl.h"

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

struct PairArithmetic {
  static HWY_INLINE Lanes MulAdd(Lanes a, Lanes b, Lanes sum) {
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    Lanes odd = hn::Zero(kFloats);  // With the instruction it stays so, and costs nothing.
    sum = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(halves, a), hn::BitCast(halves, b),
                                        sum, odd);
    return hn::RearrangeToOddPlusEven(sum, odd);
  }
};

bool CanMultiplyPairs() { return HWY_NATIVE_DOT_BF16; }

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
template <typename Arithmetic, typename Weight>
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
    const Panels panels{product.input + (token * product.depth) + (at * kLanes),
                        kLanes * product.depth, kLanes};
    const auto element = [&](int64_t row, int64_t step) HWY_ATTR { return strip[row][step]; };
    if (tokens - token > kLanes) {
      AddOuterProducts<kStripRows, 2, Arithmetic>(element, weights.columns, panels, &sums[0][token],
                                                  kChunkRows);
    } else {
      AddOuterProducts<kStripRows, 1, Arithmetic>(element, weights.columns, panels, &sums[0][token],
                                                  kChunkRows);
    }
  }
}

template <typename Arithmetic, typename Weight>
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
      MultiplyStrip<Arithmetic, Weight>(
          product, {start, rows - row, std::min(kStripDepth, depth - at), depth}, at, upcoming,
          &sums[row]);
    }
  }
  const Grid<const float> result{sums[0], rows, product.out.rows, kChunkRows};
  (product.add ? Transpose<true> : Transpose<false>)(result, product.out.data + first,
                                                     product.out.stride);
}

template <typename Arithmetic, typename Weight>
void RunTasks(const Product& product, const Weight* weights) {
#pragma omp parallel for schedule(dynamic)
  for (int64_t first = 0; first < product.out.columns; first += kTaskRows) {
    RunTask<Arithmetic>(product, weights, first);
  }
}

void MultiplyMany(const Product& product) {
  WithWeights(product, [&](const auto* weights) { RunTasks<Fp32Arithmetic>(product, weights); });
}

void MultiplyManyPairs(const Product& product) {
  RunTasks<PairArithmetic>(product, static_cast<const float*>(product.weights));
}

}  // namespace
}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardd::infer::simd {

HWY_EXPORT(Pack);
HWY_EXPORT(MultiplyMany);
HWY_EXPORT(MultiplyManyPairs);
HWY_EXPORT(CanMultiplyPairs);

void Pack(Grid<const float> input, float* packed) { HWY_DYNAMIC_DISPATCH(Pack)(input, packed); }
void MultiplyMany(const Product& product) { HWY_DYNAMIC_DISPATCH(MultiplyMany)(product); }
void MultiplyManyPairs(const Product& product) { HWY_DYNAMIC_DISPATCH(MultiplyManyPairs)(product); }
bool CanMultiplyPairs() { return HWY_DYNAMIC_DISPATCH(CanMultiplyPairs)(); }

}  // namespace shardd::infer::simd
#endif
