#include <format>
#include <map>
#include <mutex>

#include "shardd/base/duration.h"
#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "tools/shardctl/nodes.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string model;
  v1::Tier tier = v1::ANY;
  std::optional<std::string> pin;
  std::optional<uint64_t> rate;
  bool detach = false;
  Nodes nodes;
};

// One bar for the jobs of all nodes, which is wiped when the last is done. Thread-safe.
class Bar {
 public:
  void Show(const std::string& node, const v1::Job& job) {
    const std::scoped_lock lock(mutex_);
    jobs_[node] = job;
    Progress sum{.step = "warming"};
    for (const auto& [name, other] : jobs_) {
      sum.done_bytes += other.done_bytes();
      sum.total_bytes += other.total_bytes();
    }
    if (!show_) show_ = ShowProgress();
    show_(sum);
    if (job.state() != v1::Job::RUNNING && sum.done_bytes == sum.total_bytes) show_ = nullptr;
    if (SecondsSince(start_) > 2 && !std::exchange(has_hinted_, true)) {
      LogInfo(
          std::format("job {} goes on if you leave: the same command joins it again", job.id()));
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::string, v1::Job> jobs_;
  ProgressListener show_;
  Clock::time_point start_ = Clock::now();
  bool has_hinted_ = false;
};

void Warm(const Flags& flags, const CommonFlags& common) {
  v1::WarmRequest request;
  request.set_model(flags.model);
  request.set_tier(flags.tier);
  if (flags.pin) request.set_pin_seconds(SecondsIn(ParseDuration(*flags.pin)));
  request.set_bytes_per_second(flags.rate.value_or(0));
  Bar bar;
  flags.nodes.Run(common, [&](const Daemon& daemon) -> Outcome {
    const v1::Job job = Control(daemon).Warm(request);
    if (flags.detach)
      return {ToJson(job), std::format("job {} is warming {}", job.id(), job.model())};
    return Follow(daemon, job, [&](const v1::Job& now) { bar.Show(daemon.address(), now); });
  });
}

}  // namespace

void DefineWarm(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Bring all of a model onto a node ahead of its job");
  AddModel(command, flags->model, "A name in the store")->required();
  AddTier(command, flags->tier, "Where to keep it [disk if the daemon has that tier]");
  command.add_option("--pin", flags->pin, "Keep it there for this long, once it is warm")
      ->type_name("DURATION");
  AddSizeOption(command, "--rate", flags->rate, "The most to read each second");
  command.add_flag("--detach", flags->detach, "Start the job, and do not wait for it");
  flags->nodes.AddTo(command);
  AddExamples(command, {"shardctl warm Qwen/Qwen3-32B --pin 12h",
                        "shardctl warm Qwen/Qwen3-32B --nodes 'gpu[01-08]' --rate 200MB"});
  command.callback([flags, &common] { Warm(*flags, common); });
}

}  // namespace shardd::ctl
