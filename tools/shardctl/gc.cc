#include <format>

#include "shardd/base/duration.h"
#include "shardd/base/log.h"
#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::optional<std::string> grace;
  bool dry_run = false;
};

void Collect(const Flags& flags, const CommonFlags& common) {
  v1::CollectRequest request;
  if (flags.grace) request.set_grace_seconds(SecondsIn(ParseDuration(*flags.grace)));
  request.set_dry_run(flags.dry_run);
  const Daemon daemon = common.daemon.Connect();
  const v1::CollectReply reply = Control(daemon).Collect(request);
  for (const std::string& folder : reply.unfinished_moves()) {
    LogWarning(std::format("the move of {:?} is not finished, so its objects stay", folder));
  }
  if (common.json) {
    PrintJson(ToJson(reply));
    return;
  }
  PrintLine(std::format("{} {} in {} objects; {} in {} objects wait for the grace period to end",
                        flags.dry_run ? "would free" : "freed", FormatSize(reply.bytes_freed()),
                        reply.objects_deleted(), FormatSize(reply.bytes_waiting()),
                        reply.objects_waiting()));
}

}  // namespace

void DefineGc(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Free the space of removed models and of failed imports");
  command.add_option("--grace", flags->grace, "How long they are kept first [7d]")
      ->type_name("DURATION");
  command.add_flag("--dry-run", flags->dry_run, "Only say what would be freed");
  AddExamples(command, {"shardctl gc", "shardctl gc --grace 0 --dry-run"});
  command.callback([flags, &common] { Collect(*flags, common); });
}

}  // namespace shardd::ctl
