#include "shardd/base/error.h"
#include "shardd/base/size.h"
#include "shardd/format/names.h"
#include "tools/shardctl/commands.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string source;
  std::optional<std::string> name;
  std::string revision;
  bool replace = false;
};

CheckpointSource ParseSource(const Flags& flags) {
  std::error_code ignored;
  if (std::filesystem::is_directory(flags.source, ignored)) {
    if (!flags.revision.empty())
      Fail(ErrorCode::kUsage, "--revision is for a Hub id, not a folder");
    return canonical(Path(flags.source));
  }
  if (std::filesystem::exists(flags.source, ignored)) {
    Fail(ErrorCode::kInvalid, "{} is a file: name the folder that holds a safetensors checkpoint",
         flags.source);
  }
  if (!IsHubId(flags.source)) {
    Fail(ErrorCode::kNotFound, "{} is neither a folder nor a Hub id such as Qwen/Qwen3-8B",
         flags.source);
  }
  return HubId{.id = flags.source, .revision = flags.revision};
}

std::string DefaultName(const CheckpointSource& source) {
  if (const auto* hub = std::get_if<HubId>(&source)) {
    return hub->revision.empty() ? hub->id : hub->id + "@" + hub->revision;
  }
  const std::string name = std::get<Path>(source).filename();
  if (!IsModelName(name)) Fail(ErrorCode::kUsage, "{:?} cannot name a model: pass --name", name);
  return name;
}

// A shared daemon opens no one's folders, so the caller's own daemon writes to the same store.
Daemon PrivateDaemonBeside(const Daemon& shared) {
  const DaemonStatus status = shared.Status();
  Daemon daemon = Daemon::StartPrivate(status.store);
  if (daemon.Status().store_id != status.store_id) {
    Fail(ErrorCode::kNotFound,
         "the daemon's store {} is not mounted here: import the folder on a host that has it",
         status.store);
  }
  return daemon;
}

void Import(const Flags& flags, const CommonFlags& common) {
  const CheckpointSource source = ParseSource(flags);
  const std::string name = flags.name ? *flags.name : DefaultName(source);
  Daemon daemon = common.daemon.Connect();
  if (std::holds_alternative<Path>(source) && !daemon.is_private())
    daemon = PrivateDaemonBeside(daemon);

  const ImportReport report = daemon.Import(source, name, flags.replace, ShowProgress());
  if (common.json) {
    OrderedJson json = ToJson(report.model);
    json["bytes_stored"] = report.bytes_stored;
    json["bytes_deduplicated"] = report.bytes_deduplicated;
    Print(ToText(json) + "\n");
    return;
  }
  Print(std::format("imported {}: {} parameters in {} shards, {} stored, {} already there\n", name,
                    FormatCount(report.model.parameters), report.model.shards,
                    FormatSize(report.bytes_stored), FormatSize(report.bytes_deduplicated)));
}

}  // namespace

void DefineImport(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Put a safetensors checkpoint in the store");
  command.add_option("SOURCE", flags->source, "A checkpoint's folder, or a Hub id")->required();
  command.add_option("--name", flags->name, "The model's name [the folder's name, or the Hub id]");
  command.add_option("--revision", flags->revision, "A branch, tag or commit on the Hub [main]");
  command.add_flag("--replace", flags->replace, "Let the name move from another model");
  AddExamples(command, {"shardctl import HuggingFaceTB/SmolLM2-135M-Instruct",
                        "shardctl import ./checkpoint-900 --name my-tune --store /nas/models"});
  command.callback([flags, &common] { Import(*flags, common); });
}

}  // namespace shardd::ctl
