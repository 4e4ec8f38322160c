#include "tools/shardctl/nodes.h"

#include <thread>

#include "shardd/base/duration.h"
#include "shardd/base/error.h"
#include "shardd/base/host_list.h"
#include "shardd/base/log.h"
#include "shardd/base/parallel.h"
#include "shardd/client/dial.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {

void Nodes::AddTo(CLI::App& command) {
  command
      .add_option("--nodes", list_, "A Slurm host list, reached over TCP [this node; port 7450]")
      ->type_name("LIST");
}

void Nodes::Run(const CommonFlags& common,
                const std::function<Outcome(const Daemon&)>& work) const {
  constexpr size_t kAtOnce = 256;
  if (!list_) {
    const Outcome outcome = work(ConnectToRunningDaemon(common));
    common.json ? PrintJson(outcome.json) : PrintLine(outcome.line);
    return;
  }
  const std::vector<std::string> hosts = ExpandHostList(*list_);
  std::vector<Outcome> outcomes(hosts.size());
  std::atomic<size_t> failed = 0;
  ForEachInParallel(hosts.size(), kAtOnce, [&](size_t i) {
    try {
      outcomes[i] = work(common.daemon.ConnectTo(WithPort(hosts[i])));
    } catch (const Error& error) {
      outcomes[i] = {.json = {{"error", error.what()}},
                     .line = std::string("failed: ") + error.what()};
      ++failed;
    }
  });
  OrderedJson list = OrderedJson::array();
  for (size_t i = 0; i < hosts.size(); ++i) {
    outcomes[i].json["node"] = hosts[i];
    list.push_back(outcomes[i].json);
    if (!common.json) PrintLine(hosts[i] + ": " + outcomes[i].line);
  }
  if (common.json) PrintJson({{"nodes", list}});
  if (failed > 0)
    Fail(ErrorCode::kUnavailable, "it failed on {} of {} nodes", failed.load(), hosts.size());
}

Daemon ConnectToRunningDaemon(const CommonFlags& common) {
  Daemon daemon = common.daemon.Connect();
  if (daemon.is_private()) {
    Fail(ErrorCode::kUnavailable,
         "this needs a running daemon, since a private one caches nothing: start shardd, and name "
         "it "
         "with --daemon or SHARDD_ADDRESS");
  }
  return daemon;
}

CLI::Option* AddTier(CLI::App& command, v1::Tier& tier, const std::string& help) {
  const auto set = [&tier](const std::string& name) { tier = name == "disk" ? v1::DISK : v1::RAM; };
  return command.add_option_function<std::string>("--tier", set, help)
      ->check(CLI::IsMember({"disk", "ram"}));
}

std::string NameOf(v1::Tier tier) { return tier == v1::DISK ? "on disk" : "in RAM"; }

Outcome Follow(const Daemon& daemon, v1::Job job, const std::function<void(const v1::Job&)>& show) {
  constexpr std::chrono::milliseconds kLongestPause(100);
  constexpr double kSecondsBetweenMessages = 30;
  v1::JobRequest request;
  request.set_id(job.id());
  std::optional<Clock::time_point> last_message;
  for (std::chrono::milliseconds pause(5); job.state() == v1::Job::RUNNING;
       pause = std::min(2 * pause, kLongestPause)) {
    show(job);
    if (!job.message().empty() &&
        (!last_message || SecondsSince(*last_message) > kSecondsBetweenMessages)) {
      LogInfo(job.message());
      last_message = Clock::now();
    }
    std::this_thread::sleep_for(pause);
    job = Control(daemon).GetJob(request);
  }
  if (job.state() != v1::Job::DONE) {
    Fail(ErrorCode::kIo, "job {} did not warm {}: {}", job.id(), job.model(),
         job.state() == v1::Job::CANCELLED ? "it was cancelled" : job.message());
  }
  show(job);
  const std::string pin =
      job.pin_seconds() > 0 ? ", pinned for " + FormatDuration(DurationOf(job.pin_seconds())) : "";
  return {.json = ToJson(job),
          .line = std::format("{} is warm: {} {}{}", job.model(), FormatSize(job.total_bytes()),
                              NameOf(job.tier()), pin)};
}

}  // namespace shardd::ctl
