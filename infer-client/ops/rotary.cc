// Models were trained on frequencies that were rounded to fp32 at each step. Far into a sequence
// those roundings show, so the steps here are in fp32 too.
#include "infer-client/ops/rotary.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <numbers>

namespace shardd::infer {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// The radians by which each pair turns from one position to the next.
struct Frequencies {
  at::Tensor operator()(const Rope::Plain& /*scaling*/) const {
    return Periods(rope.theta).reciprocal();
  }

  at::Tensor operator()(const Rope::Uniform& scaling) const {
    at::Tensor frequencies = (*this)(Rope::Plain{}) / scaling.factor;
    frequencies.slice(0, scaling.turning_pairs).zero_();
    return frequencies;
  }

  at::Tensor operator()(const Rope::Dynamic& scaling) const {
    if (length <= scaling.trained) return (*this)(Rope::Plain{});
    const auto size = static_cast<double>(rope.head_size);
    const at::Tensor stretch =
        (at::tensor(length) * scaling.factor / scaling.trained) - (scaling.factor - 1);
    return Periods((stretch.pow(size / (size - 2)) * rope.theta).item<double>()).reciprocal();
  }

  at::Tensor operator()(const Rope::Llama3& scaling) const {
    const at::Tensor plain = (*this)(Rope::Plain{});
    const at::Tensor turns = (plain.reciprocal() * kTurn).reciprocal() * scaling.trained;
    const at::Tensor kept =
        ((turns - scaling.slow_turns) / (scaling.fast_turns - scaling.slow_turns)).clamp(0, 1);
    return ((1 - kept) * plain / scaling.factor) + (kept * plain);
  }

  at::Tensor operator()(const Rope::Yarn& scaling) const {
    const auto size = static_cast<double>(rope.head_size);
    const auto pair_with = [&](double turns) {
      return size / 2 * std::log(static_cast<double>(scaling.trained) / (turns * kTurn)) /
             std::log(rope.theta);
    };
    double fast = pair_with(scaling.fast_turns);
    double slow = pair_with(scaling.slow_turns);
    fast = std::max(scaling.whole_pairs ? std::floor(fast) : fast, 0.0);
    slow = std::min(scaling.whole_pairs ? std::ceil(slow) : slow, size - 1);
    constexpr double kNarrowestBlend = 0.001;
    const double blend = slow == fast ? kNarrowestBlend : slow - fast;
    const at::Tensor kept =
        1 - ((at::arange(rope.head_size / 2, at::kFloat) - fast) / blend).clamp(0, 1);
    const at::Tensor periods = Periods(rope.theta);
    return ((periods * scaling.factor).reciprocal() * (1 - kept)) + (periods.reciprocal() * kept);
  }

  at::Tensor operator()(const Rope::Long& scaling) const {
    const auto& factors = length > scaling.trained ? scaling.long_factors : scaling.short_factors;
    return (at::tensor(factors, at::kFloat) * Periods(rope.theta)).reciprocal();
  }

  // Positions for each radian.
  at::Tensor Periods(double theta) const {
    return at::pow(theta, at::arange(0, rope.head_size, 2, at::kFloat) / rope.head_size);
  }

  const Rope& rope;
  int64_t length;
};

}  // namespace

Angles RotaryAngles(const Rope& rope, int64_t first, int64_t count, int64_t length,
                    at::Device device) {
  const at::Tensor frequencies =
      std::visit(Frequencies{.rope = rope, .length = length}, rope.scaling);
  const at::Tensor radians = at::arange(first, first + count, at::kFloat).outer(frequencies);
  return {.cosines = (radians.cos() * rope.magnitude).to(device),
          .sines = (radians.sin() * rope.magnitude).to(device)};
}

}  // namespace shardd::infer
