// Loads weights of any float type as fp32. Highway includes this once for each instruction set.
#if defined(SHARDD_WIDEN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDD_WIDEN_INL_H_
#undef SHARDD_WIDEN_INL_H_
#else
#define SHARDD_WIDEN_INL_H_
#endif

#include <hwy/highway.h>

#include "infer-client/ops/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace shardd::infer::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Lanes = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

// Lanes past `count` are zero, and nothing past it is read.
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
