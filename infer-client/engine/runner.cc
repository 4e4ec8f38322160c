#include "infer-client/engine/runner.h"

#include <cmath>
#include <ranges>

#include "shardd/base/error.h"

namespace shardd::infer {

Runner::Runner(const Model& model, const Device& device, const Budget& budget, Timeline& timeline)
    : budget_(budget),
      timeline_(timeline),
      kernels_(device.MakeKernels(model.network.weight_type())),
      weights_(model.network.inventory,
               device.OpenFeed(
                   [&](WindowRequest window) {
                     return model.daemon.OpenChannel(model.opened.id, window);
                   },
                   model.network.inventory.tiles(), budget.plan, budget.host),
               device.id(), timeline),
      forward_(model.network.architecture, weights_, *kernels_, timeline, device.id(),
               budget.job.positions(), budget.plan.rows_per_step) {
  Announce(0);
}

at::Tensor Runner::Predict(std::span<const Token> tokens) {
  length_ += std::ssize(tokens);
  for (const size_t rows = budget_.plan.rows_per_pass; tokens.size() > rows;
       tokens = tokens.subspan(rows)) {
    const Timeline::Span span = BeginPass();
    forward_.Absorb(tokens.first(rows), length_);
  }
  const Timeline::Span span = BeginPass();
  at::Tensor logits = forward_.Predict(tokens, length_);
  CheckFinite(logits);
  return logits;
}

void Runner::Score(std::span<const Token> prompt, const Operations::PieceSink& sink) {
  for (const auto tokens : prompt | std::views::chunk(budget_.plan.rows_per_pass)) {
    const Timeline::Span span = BeginPass();
    forward_.Score(tokens, std::ssize(prompt),
                   [&](int64_t row, int64_t column, const at::Tensor& piece) {
                     CheckFinite(piece);
                     sink(length_ + row, column, piece);
                   });
    length_ += std::ssize(tokens);
  }
}

// A device that works behind the host catches up here.
void Runner::CheckFinite(const at::Tensor& logits) {
  const Timeline::Span span(timeline_, Activity::kProduct, "the end of the pass");
  if (std::isfinite(logits.sum(at::kFloat).item<float>())) return;
  Fail(ErrorCode::kInvalid, "the logits are not finite: {}",
       kernels_->type() == at::kHalf ? "fp16 has probably overflowed, which --fp32 would prevent"
                                     : "the weights probably hold NaN or infinity");
}

Timeline::Span Runner::BeginPass() {
  Announce(++passes_);
  return {timeline_, Activity::kPass};
}

void Runner::Announce(int64_t pass) {
  const Job& job = budget_.job;
  const int64_t prompt_passes = budget_.plan.prompt_passes;
  if (pass >= prompt_passes + job.positions() - job.prompt_tokens) return;
  const bool absorbs = job.new_tokens > 0 && pass + 1 < prompt_passes;
  weights_.SchedulePass(absorbs ? forward_.tiles_to_absorb() : forward_.tiles_to_predict());
}

}  // namespace shardd::infer
