// What the kernels are built from. Highway includes this once for each instruction set.
#if defined(SHARDD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDD_VECTORS_INL_H_
#undef SHARDD_VECTORS_INL_H_
#else
#define SHARDD_VECTORS_INL_H_
#endif

#include <hwy/highway.h>
// It needs highway.h first.
#include <hwy/contrib/math/math-inl.h>

#include "infer-client/ops/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Lanes = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

// Loads any float type as fp32. Lanes past `count` are zero, and nothing past it is read.
template <typename Weight>
HWY_INLINE Lanes Widen(const Weight* weights, int64_t count = kLanes) {
  const hn::Rebind<Weight, Floats> narrow;
  const auto loaded =
      count >= kLanes ? hn::LoadU(narrow, weights) : hn::LoadN(narrow, weights, count);
  if constexpr (hwy::IsSame<Weight, float>()) {
    return loaded;
  } else {
    return hn::PromoteTo(kFloats, loaded);
  }
}

HWY_INLINE void Put(Lanes values, float* to, int64_t count = kLanes) {
  count >= kLanes ? hn::StoreU(values, kFloats, to) : hn::StoreN(values, kFloats, to, count);
}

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
      place = kAdd ? place + from.Row(row)[column] : from.Row(row)[column];
    }
  }
}

// The vector for step `at` of panel `i` is at `data + i * panel_stride + at * step_stride`.
struct Panels {
  const float* data;
  int64_t panel_stride;
  int64_t step_stride;
};

struct Fp32Arithmetic {
  static HWY_INLINE Lanes MulAdd(Lanes a, Lanes b, Lanes sum) { return hn::MulAdd(a, b, sum); }
};

// For each of kRows rows of `sums`, adds up `element(row, at)` times the panels' vectors for `at`.
// The sums stay in registers throughout, and nearly all of a prompt's time is spent here.
template <int64_t kRows, int64_t kPanels, typename Arithmetic = Fp32Arithmetic, typename Element>
HWY_INLINE void AddOuterProducts(const Element& element, int64_t steps, Panels panels, float* sums,
                                 int64_t sums_stride) {
  Lanes held[kRows][kPanels];
#pragma GCC unroll 16
  for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < kPanels; ++i) {
      held[row][i] = Widen(sums + (row * sums_stride) + (i * kLanes));
    }
  }
#pragma GCC unroll 2
  for (int64_t at = 0; at < steps; ++at) {
    Lanes values[kPanels];
#pragma GCC unroll 2
    for (int64_t i = 0; i < kPanels; ++i) {
      values[i] = Widen(panels.data + (i * panels.panel_stride) + (at * panels.step_stride));
    }
#pragma GCC unroll 16
    for (int64_t row = 0; row < kRows; ++row) {
      const Lanes factor = hn::Set(kFloats, element(row, at));
#pragma GCC unroll 2
      for (int64_t i = 0; i < kPanels; ++i) {
        held[row][i] = Arithmetic::MulAdd(factor, values[i], held[row][i]);
      }
    }
  }
#pragma GCC unroll 16
  for (int64_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < kPanels; ++i) {
      Put(held[row][i], sums + (row * sums_stride) + (i * kLanes));
    }
  }
}

// Calls `work` with a pointer of the weights' own type.
template <typename Work>
void WithWeights(const Product& product, const Work& work) {
  switch (product.type) {
    case FloatType::kBfloat16:
      return work(static_cast<const hwy::bfloat16_t*>(product.weights));
    case FloatType::kFloat16:
      return work(static_cast<const hwy::float16_t*>(product.weights));
    case FloatType::kFloat32:
      return work(static_cast<const float*>(product.weights));
  }
}

}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
