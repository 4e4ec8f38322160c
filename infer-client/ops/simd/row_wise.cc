// The kernels between the products. Each is one sweep, where ATen would make several.
#include <cmath>

#define HWY_TARGET_INCLUDE "infer-client/ops/simd/row_wise.cc"
#include <hwy/foreach_target.h>

#include "infer-client/ops/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {
namespace {

template <typename Element, typename Work>
void ForEachRow(Grid<Element> grid, const Work& work) {
  constexpr int64_t kWorthThreads = 32'768;
#pragma omp parallel for if (grid.rows * grid.columns > kWorthThreads)
  for (int64_t row = 0; row < grid.rows; ++row) work(row);
}

// Calls `work(at, count)` for each vector's worth of `size` elements.
template <typename Work>
HWY_INLINE void ForEachVector(int64_t size, const Work& work) {
  int64_t at = 0;
  for (; at + kLanes <= size; at += kLanes) work(at, kLanes);
  if (at < size) work(at, size - at);
}

void RmsNorm(Grid<const float> input, const float* weight, float epsilon, float* out) {
  ForEachRow(input, [&](int64_t row) HWY_ATTR {
    Lanes squares = hn::Zero(kFloats);
    ForEachVector(input.columns, [&](int64_t at, int64_t count) HWY_ATTR {
      const Lanes value = Widen(input.Row(row) + at, count);
      squares = hn::MulAdd(value, value, squares);
    });
    const float mean = hn::ReduceSum(kFloats, squares) / static_cast<float>(input.columns);
    const Lanes scale = hn::Set(kFloats, 1 / std::sqrt(mean + epsilon));
    ForEachVector(input.columns, [&](int64_t at, int64_t count) HWY_ATTR {
      const Lanes scaled = hn::Mul(Widen(input.Row(row) + at, count), scale);
      Put(hn::Mul(scaled, Widen(weight + at, count)), out + (row * input.columns) + at, count);
    });
  });
}

void Gate(Grid<float> gate, const float* up) {
  constexpr float kLargestPower = 80;  // Past it the sigmoid is zero, and Exp would overflow.
  ForEachRow(gate, [&](int64_t row) HWY_ATTR {
    ForEachVector(gate.columns, [&](int64_t at, int64_t count) HWY_ATTR {
      const Lanes value = Widen(gate.Row(row) + at, count);
      const Lanes power =
          hn::Exp(kFloats, hn::Min(hn::Neg(value), hn::Set(kFloats, kLargestPower)));
      const Lanes silu = hn::Div(value, hn::Add(power, hn::Set(kFloats, 1)));
      Put(hn::Mul(silu, Widen(up + (row * gate.columns) + at, count)), gate.Row(row) + at, count);
    });
  });
}

void Rotate(Grid<float> heads, int64_t pairs, const float* cosines, const float* sines) {
  ForEachRow(heads, [&](int64_t row) HWY_ATTR {
    for (float* head = heads.Row(row); head < heads.Row(row) + heads.columns; head += 2 * pairs) {
      ForEachVector(pairs, [&](int64_t at, int64_t count) HWY_ATTR {
        const Lanes cosine = Widen(cosines + (row * pairs) + at, count);
        const Lanes sine = Widen(sines + (row * pairs) + at, count);
        const Lanes x = Widen(head + at, count);
        const Lanes y = Widen(head + pairs + at, count);
        Put(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), head + at, count);
        Put(hn::MulAdd(x, sine, hn::Mul(y, cosine)), head + pairs + at, count);
      });
    }
  });
}

}  // namespace
}  // namespace shardd::infer::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardd::infer::simd {

HWY_EXPORT(RmsNorm);
HWY_EXPORT(Gate);
HWY_EXPORT(Rotate);

void RmsNorm(Grid<const float> input, const float* weight, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(RmsNorm)(input, weight, epsilon, out);
}

void Gate(Grid<float> gate, const float* up) { HWY_DYNAMIC_DISPATCH(Gate)(gate, up); }

void Rotate(Grid<float> heads, int64_t pairs, const float* cosines, const float* sines) {
  HWY_DYNAMIC_DISPATCH(Rotate)(heads, pairs, cosines, sines);
}

}  // namespace shardd::infer::simd
#endif
