#include "infer-client/engine/sampler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <array>
#include <cmath>

#include "shardd/base/checksum.h"

namespace shardd::infer {
namespace {

// Uniform in [0, 1).
double Noise(uint64_t seed, uint64_t position) {
  constexpr int kBits = std::numeric_limits<double>::digits;
  const std::array key = {seed, position};
  return std::ldexp(Checksum(std::as_bytes(std::span(key))) >> (64 - kBits), -kBits);
}

void PenaliseRepeats(const at::Tensor& logits, std::span<const Token> sequence, double penalty) {
  const at::Tensor seen =
      at::tensor(std::vector<int64_t>(sequence.begin(), sequence.end())).to(logits.device());
  const at::Tensor scores = logits.index_select(0, seen);
  logits.index_copy_(0, seen, at::where(scores < 0, scores * penalty, scores / penalty));
}

// ATen's argmax is not vectorised, and its amax is.
int64_t Likeliest(const at::Tensor& logits) {
  constexpr int64_t kRun = 512;
  const int64_t whole = RoundDown(logits.numel(), kRun);
  if (whole == 0) return logits.argmax().item<int64_t>();
  const auto start =
      logits.slice(0, 0, whole).view({-1, kRun}).amax(1).argmax().item<int64_t>() * kRun;
  const at::Tensor finalists =
      at::cat({logits.slice(0, start, start + kRun), logits.slice(0, whole)});
  const auto best = finalists.argmax().item<int64_t>();
  return best < kRun ? start + best : whole + best - kRun;
}

struct Candidates {
  at::Tensor chances;
  at::Tensor tokens;  // Undefined while they are the whole vocabulary, in order.
};

Candidates Shortlist(const at::Tensor& chances, const Sampling& sampling) {
  const int64_t vocabulary = chances.numel();
  const bool has_top_k = sampling.top_k > 0;
  if (!has_top_k && sampling.top_p >= 1) return {.chances = chances};

  // Sorting a whole vocabulary is slow, and a few hundred tokens nearly always reach top_p.
  constexpr int64_t kGrowth = 16;
  Candidates top;
  for (int64_t count = has_top_k ? sampling.top_k : kGrowth * kGrowth;; count *= kGrowth) {
    std::tie(top.chances, top.tokens) = chances.topk(std::min(count, vocabulary));
    if (has_top_k || count >= vocabulary || top.chances.sum().item<double>() >= sampling.top_p)
      break;
  }
  if (has_top_k) top.chances = top.chances / top.chances.sum();
  const at::Tensor ahead = top.chances.cumsum(0, at::kDouble) - top.chances;
  top.chances.slice(0, 1).masked_fill_(ahead.slice(0, 1) >= sampling.top_p, 0);
  return top;
}

}  // namespace

Token Sample(const at::Tensor& logits, std::span<const Token> sequence, const Sampling& sampling) {
  if (sampling.repetition_penalty != 1)
    PenaliseRepeats(logits, sequence, sampling.repetition_penalty);
  if (sampling.temperature < std::numeric_limits<float>::min()) return Likeliest(logits);

  auto [chances, tokens] =
      Shortlist(((logits - logits.max()) / sampling.temperature).softmax(0), sampling);
  if (sampling.min_p > 0) chances.masked_fill_(chances < chances.max() * sampling.min_p, 0);
  const at::Tensor cumulative = chances.cumsum(0, at::kDouble);
  const at::Tensor drawn = cumulative.slice(0, -1) * Noise(sampling.seed, sequence.size());
  const at::Tensor place = at::searchsorted(cumulative, drawn, /*out_int32=*/false, /*right=*/true);
  return (tokens.defined() ? tokens.index_select(0, place) : place).item<int64_t>();
}

}  // namespace shardd::infer
