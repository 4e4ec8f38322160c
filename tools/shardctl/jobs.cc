#include <absl/strings/ascii.h>

#include <format>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/base/table.h"
#include "tools/shardctl/nodes.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string action;
  uint64_t id = 0;
};

std::string StateOf(const v1::Job& job) {
  return absl::AsciiStrToLower(v1::Job::State_Name(job.state()));
}

void List(const Daemon& daemon, const CommonFlags& common) {
  const v1::JobsReply reply = Control(daemon).ListJobs();
  Table table = {{"ID", "MODEL", "OWNER", "TIER", "STATE", "DONE"}};
  for (const v1::Job& job : reply.jobs()) {
    table.push_back(
        {std::to_string(job.id()), job.model(), job.owner(), NameOf(job.tier()), StateOf(job),
         std::format("{} of {}", FormatSize(job.done_bytes()), FormatSize(job.total_bytes())),
         job.message()});
  }
  if (common.json) {
    PrintJson(ToJson(reply));
  } else if (reply.jobs().empty()) {
    LogInfo("there are no jobs");
  } else {
    Print(FormatTable(table));
  }
}

Outcome Act(const Daemon& daemon, const Flags& flags) {
  v1::JobRequest request;
  request.set_id(flags.id);
  if (flags.action == "cancel") {
    const v1::Job job = Control(daemon).CancelJob(request);
    return {ToJson(job), std::format("job {} is {}", job.id(), StateOf(job))};
  }
  return Follow(
      daemon, Control(daemon).GetJob(request), [show = ShowProgress()](const v1::Job& job) {
        show({.step = "warming", .done_bytes = job.done_bytes(), .total_bytes = job.total_bytes()});
      });
}

}  // namespace

void DefineJobs(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("List a node's warming jobs, or watch or cancel one");
  CLI::Option* action =
      command.add_option("ACTION", flags->action)->check(CLI::IsMember({"watch", "cancel"}));
  action->needs(command.add_option("ID", flags->id, "The job"));
  AddExamples(command, {"shardctl jobs", "shardctl jobs watch 7", "shardctl jobs cancel 7"});
  command.callback([flags, &common] {
    if (flags->action.empty()) {
      List(ConnectToRunningDaemon(common), common);
    } else {
      Nodes().Run(common, [&](const Daemon& daemon) { return Act(daemon, *flags); });
    }
  });
}

}  // namespace shardd::ctl
