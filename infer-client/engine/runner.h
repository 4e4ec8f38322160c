#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "infer-client/engine/budget.h"
#include "infer-client/engine/model.h"
#include "infer-client/model/forward.h"

namespace shardd::infer {

// Divides one job into passes, and keeps the reading of weights a pass ahead of the arithmetic.
// It fails rather than give a logit that is not finite.
class Runner {
 public:
  // All that is passed by reference must outlive it.
  Runner(const Model& model, const Device& device, const Budget& budget, Timeline& timeline);

  // Appends tokens, first the prompt and then one at a time, and gives the logits of the last.
  at::Tensor Predict(std::span<const Token> tokens);
  // Gives the logits of every position of the prompt, in pieces.
  void Score(std::span<const Token> prompt, const Operations::PieceSink& sink);

  int64_t passes() const { return passes_; }
  uint64_t bytes_streamed() const { return weights_.bytes_fetched(); }
  uint64_t bytes_uploaded() const { return weights_.bytes_uploaded(); }

 private:
  // Counts a pass, and announces the one after it.
  Timeline::Span BeginPass();
  void Announce(int64_t pass);
  void CheckFinite(const at::Tensor& logits);

  const Budget& budget_;
  Timeline& timeline_;
  std::unique_ptr<Kernels> kernels_;
  Weights weights_;
  Forward forward_;
  int64_t length_ = 0;
  int64_t passes_ = 0;
};

}  // namespace shardd::infer
