#include "infer-client/engine/budget.h"

#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

Job FitToContext(Job job, int64_t context) {
  if (job.prompt_tokens > context) {
    Fail(ErrorCode::kExhausted, "the prompt has {} tokens, and the model's context holds {}",
         job.prompt_tokens, context);
  }
  job.new_tokens = std::min(job.new_tokens, context - job.prompt_tokens + 1);
  return job;
}

}  // namespace

Budget::Budget(const Network& network, const Device& device, Job wanted,
               std::optional<uint64_t> memory)
    : job(FitToContext(wanted, network.architecture.rope.context)),
      demand(DemandOf(network.architecture, network.inventory, job,
                      device.ComputeType(network.weight_type()))),
      plan(Plan::For(demand, memory ? *memory : device.FreeMemory())) {}

}  // namespace shardd::infer
