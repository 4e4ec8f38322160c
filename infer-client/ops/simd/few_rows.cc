// Products for decoding: dot products that take the weights straight from memory.
#include <algorithm>

#define HWY_TARGET_INCLUDE "infer-client/ops/simd/few_rows.cc"
#include <hwy/foreach_target.h>

#include "infer-client/ops/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {
namespace {

// Rows of weights that are read side by side. One stream alone cannot keep memory busy.
constexpr int64_t kStreams = 4;
constexpr int64_t kMostInputs = HWY_REGISTERS / 8;
constexpr int64_t kPrefetchBytes = 1024;
constexpr int64_t kTaskBytes = 512 * kKiB;

// Multiplies kInputs rows from `input` on by kRows rows of weights, `spacing` apart from `first`
// on.
template <int64_t kInputs, int64_t kRows, typename Weight>
HWY_INLINE void Dots(const Product& product, const Weight* weights, int64_t input, int64_t first,
                     int64_t spacing) {
  const int64_t depth = product.depth;
  Lanes sums[kRows][kInputs];
#pragma GCC unroll 16
  for (auto& row : sums) {
#pragma GCC unroll 16
    for (Lanes& sum : row) sum = hn::Zero(kFloats);
  }
  const auto step = [&](int64_t at, int64_t count) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int64_t row = 0; row < kRows; ++row) {
      const Weight* next = weights + ((first + (row * spacing)) * depth) + at;
      __builtin_prefetch(next + (kPrefetchBytes / sizeof(Weight)));
      const Lanes weight = Widen(next, count);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kInputs; ++i) {
        const Lanes value = Widen(product.input + ((input + i) * depth) + at, count);
        sums[row][i] = hn::MulAdd(weight, value, sums[row][i]);
      }
    }
  };
  int64_t at = 0;
  for (; at + kLanes <= depth; at += kLanes) step(at, kLanes);
  if (at < depth) step(at, depth - at);
#pragma GCC unroll 16
  for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kInputs; ++i) {
      float& out = product.out.Row(input + i)[first + (row * spacing)];
      out = hn::ReduceSum(kFloats, sums[row][i]) + (product.add ? out : 0);
    }
  }
}

// Takes the inputs in the largest groups that the registers hold.
template <int64_t kRows, int64_t kInputs = kMostInputs, typename Weight>
HWY_INLINE void DotAllInputs(const Product& product, const Weight* weights, int64_t first,
                             int64_t spacing, int64_t input = 0) {
  for (; input + kInputs <= product.out.rows; input += kInputs) {
    Dots<kInputs, kRows>(product, weights, input, first, spacing);
  }
  if constexpr (kInputs > 1)
    DotAllInputs<kRows, kInputs / 2>(product, weights, first, spacing, input);
}

// Each stream walks its own part of the rows, so that it runs on without a jump.
template <typename Weight>
HWY_NOINLINE void RunTask(const Product& product, const Weight* weights, int64_t first,
                          int64_t end) {
  const int64_t spacing = (end - first) / kStreams;
  for (int64_t row = first; row < first + spacing; ++row) {
    DotAllInputs<kStreams>(product, weights, row, spacing);
  }
  for (int64_t row = first + (kStreams * spacing); row < end; ++row) {
    DotAllInputs<1>(product, weights, row, 0);
  }
}

void MultiplyFew(const Product& product, int64_t threads) {
  const int64_t rows = product.out.columns;
  const auto bytes = static_cast<int64_t>(rows * product.depth * BytesOf(product.type));
  const int64_t tasks = RoundUp(DivideUp(bytes, kTaskBytes), threads);
  const int64_t rows_per_task = RoundUp(DivideUp(rows, tasks), kStreams);
  WithWeights(product, [&](const auto* weights) {
#pragma omp parallel for schedule(dynamic)
    for (int64_t first = 0; first < rows; first += rows_per_task) {
      RunTask(product, weights, first, std::min(first + rows_per_task, rows));
    }
  });
}

}  // namespace
}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <omp.h>

namespace shardd::infer::simd {

HWY_EXPORT(MultiplyFew);

void MultiplyFew(const Product& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyFew)(product, omp_get_max_threads());
}

}  // namespace shardd::infer::simd
#endif
