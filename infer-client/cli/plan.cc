#include <format>
#include <limits>

#include "infer-client/cli/flags.h"
#include "shardd/base/json.h"
#include "shardd/base/table.h"

namespace shardd::infer {
namespace {

struct Flags {
  ModelFlags model;
  DeviceFlags device;
  Job job{.prompt_tokens = 256, .new_tokens = 256};
};

// A pass takes as long as the slowest of reading, uploading and multiplying, which overlap.
struct Estimate {
  Estimate(const Budget& budget, const Device& device, const DaemonStatus& daemon) {
    const Plan& plan = budget.plan;
    const auto at = [](uint64_t bytes, double rate) { return static_cast<double>(bytes) / rate; };
    measured = daemon.bytes_read >= kGiB;
    if (measured) read_rate = static_cast<double>(daemon.bytes_read) / daemon.read_seconds;
    const uint64_t missed = plan.streamed_bytes - budget.host.resident_bytes;
    read_bytes = missed - std::min(missed, daemon.ram_capacity -
                                               std::min(daemon.ram_capacity, daemon.ram_leased));
    seconds = std::max(at(read_bytes, read_rate),
                       at(plan.streamed_bytes + plan.resident_bytes, device.MeasureMemoryRate()));
    if (const std::optional<double> rate = device.MeasureUploadRate()) {
      seconds = std::max(seconds, at(plan.streamed_bytes, *rate));
    }
  }

  uint64_t read_bytes = 0;  // Those that no RAM holds.
  double read_rate = 2 * kGiB;
  bool measured = false;
  double seconds = 0;
};

void Run(const Flags& flags) {
  const std::unique_ptr<Device> device = Device::Open(flags.device.options);
  const Model model = flags.model.Open(Model::Need::kDescription);
  const Budget budget(model, *device, flags.job, flags.device.limits);
  const Plan& plan = budget.plan;
  const uint64_t least = LeastMemory(budget.demand);
  const uint64_t weights = plan.resident_bytes + plan.streamed_bytes;
  const Estimate estimate(budget, *device, model.daemon.Status());
  if (flags.model.json) {
    Print(ToText({{"device", device->id().str()},
                  {"memory", plan.memory},
                  {"least_memory", least},
                  {"weight_bytes", weights},
                  {"resident_bytes", plan.resident_bytes},
                  {"kv_cache_bytes", budget.demand.kv_cache},
                  {"activation_bytes", plan.activation_bytes},
                  {"ring_bytes", plan.ring_bytes()},
                  {"least_host_memory", budget.least_host_memory},
                  {"host_resident_bytes", budget.host.resident_bytes},
                  {"prompt_passes", plan.prompt_passes},
                  {"bytes_per_token", plan.streamed_bytes},
                  {"seconds_per_token", estimate.seconds}}) +
          "\n");
    return;
  }
  Print(FormatTable({
      {"model",
       std::format("{}, {} of weights in each pass", model.network.family, FormatSize(weights))},
      {"job", std::format("{} tokens of prompt and {} new ones, on {}", budget.job.prompt_tokens,
                          budget.job.new_tokens, device->Describe())},
      {"least memory", FormatSizeFlag(least)},
      {"memory", FormatSize(plan.memory)},
      {"  resident", std::format("{} ({}%)", FormatSize(plan.resident_bytes),
                                 100 * plan.resident_bytes / weights)},
      {"  KV cache", FormatSize(budget.demand.kv_cache)},
      {"  activations", FormatSize(plan.activation_bytes)},
      {"  ring", FormatSize(plan.ring_bytes())},
      {"least host memory", FormatSizeFlag(budget.least_host_memory)},
      {"prompt passes", std::to_string(plan.prompt_passes)},
      {"each token",
       std::format("about {:.3g} s: {} streamed, {} of it from disk at {} {}/s", estimate.seconds,
                   FormatSize(plan.streamed_bytes), FormatSize(estimate.read_bytes),
                   estimate.measured ? "the daemon's" : "an assumed",
                   FormatSize(static_cast<uint64_t>(estimate.read_rate)))},
  }));
}

}  // namespace

void DefinePlan(CLI::App& command) {
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  const auto flags = std::make_shared<Flags>();
  command.description("Show what a job would need, without reading or downloading weights");
  flags->model.AddTo(command);
  command.add_option("--prompt-tokens", flags->job.prompt_tokens, "The length of the prompt [256]")
      ->check(Between(1, kMost));
  command
      .add_option("--max-tokens", flags->job.new_tokens,
                  "New tokens, or 0 to plan for logits [256]")
      ->check(Between(0, kMost));
  flags->device.AddTo(command);
  AddExamples(command, {"infer-client plan Qwen/Qwen3-32B",
                        "infer-client plan my-tune --memory 2GiB --prompt-tokens 8000"});
  command.callback([flags] { Run(*flags); });
}

}  // namespace shardd::infer
