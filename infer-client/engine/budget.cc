#include "infer-client/engine/budget.h"

#include "shardd/base/error.h"
#include "shardd/base/host.h"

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

// The node's daemon keeps one copy of the weights for all of its clients, in RAM of its own.
bool SharesWeights(const Model& model) {
  return model.daemon.is_local() && !model.daemon.is_private();
}

// This program as it is now, and what the private daemon will add, with on a GPU the bounce buffers
// and the kernels that CUDA loads on first use. It is rounded, so that it is the same at each run.
uint64_t ProgramBytes(const Device& device) {
  const uint64_t allowance = (device.link() == nullptr ? 64 : 256) * kMiB;
  return RoundUp(OwnMemory(), allowance) + allowance;
}

// What a job takes of `free` memory by default. The rest is for the programs and for other work.
uint64_t MostOf(uint64_t free) { return free - std::min(free, (64 * kMiB) + (free / 16)); }

void CheckFree(std::string_view flag, std::string_view where, uint64_t needed, uint64_t free) {
  if (needed <= free) return;
  Fail(ErrorCode::kExhausted,
       "the job would take {}, and {} has {} free: pass {} {}, or leave it out", FormatSize(needed),
       where, FormatSize(free), flag, FormatSizeFlag(RoundDown(MostOf(free), kMiB)));
}

}  // namespace

Budget::Budget(const Model& model, const Device& device, Job wanted, const Limits& limits)
    : job(FitToContext(wanted, model.network.architecture.rope.context)),
      demand(DemandOf(model.network.architecture, model.network.inventory, job,
                      device.ComputeType(model.network.weight_type()))) {
  demand.fixed += device.WorkspaceBytes();
  const uint64_t memory = limits.memory ? *limits.memory : MostOf(device.FreeMemory());
  const uint64_t programs = ProgramBytes(device);
  const uint64_t least_room =
      device.link() != nullptr ? HostPlan::LeastRoom(demand) : LeastMemory(demand);
  least_host_memory = programs + least_room;
  if (limits.host_memory && *limits.host_memory < least_host_memory) {
    Fail(ErrorCode::kExhausted,
         "{} of RAM is too little: this job needs --host-memory of at least {}",
         FormatSize(*limits.host_memory), FormatSizeFlag(least_host_memory));
  }
  const std::optional<uint64_t> room =
      limits.host_memory.transform([&](uint64_t all) { return all - programs; });
  if (device.link() == nullptr) {
    plan = Plan::For(demand, std::min(memory, room.value_or(memory)));
    return;
  }
  plan = Plan::For(demand, memory);
  host = HostPlan::For(demand, plan, room ? *room : MostOf(MostOf(AvailableMemory())),
                       /*keeps_tiles=*/!SharesWeights(model));
}

void Budget::CheckAvailable(const Model& model, const Device& device) const {
  const bool is_cpu = device.link() == nullptr;
  const uint64_t in_daemon =
      is_cpu && SharesWeights(model) ? plan.resident_bytes + plan.ring_bytes() : 0;
  CheckFree("--memory", device.id().str(), planned_bytes() - in_daemon, device.FreeMemory());
  if (is_cpu || SharesWeights(model)) return;
  CheckFree("--host-memory", "the host", host.resident_bytes + (host.ring_slots * plan.slot_bytes),
            AvailableMemory());
}

}  // namespace shardd::infer
