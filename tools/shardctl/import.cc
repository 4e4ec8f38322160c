#include <absl/strings/ascii.h>
#include <unistd.h>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/checkpoint/hub_cache.h"
#include "shardd/client/control.h"
#include "shardd/format/names.h"
#include "shardd/store/store.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string source;
  std::optional<std::string> name;
  std::string revision;
  std::string mode = "auto";
  std::string compress;
  std::optional<std::string> config_from;
  bool replace = false;
  bool force = false;
  bool share = false;
  bool dry_run = false;
  bool undo = false;
};

[[noreturn]] void FailForFile(const Path& file) {
  if (file.extension() == ".gguf") {
    Fail(ErrorCode::kUnsupported,
         "{} is a GGUF file, which is llama.cpp's format: import the model's safetensors instead",
         file.native());
  }
  Fail(ErrorCode::kInvalid, "{} is a file: name the folder that holds the checkpoint",
       file.native());
}

CheckpointSource ParseSource(const std::string& text, const std::string& revision) {
  std::error_code ignored;
  if (std::filesystem::is_directory(text, ignored)) {
    Path folder = canonical(Path(text));
    if (const auto snapshot = SnapshotAt(folder, revision)) return snapshot->folder;
    if (!revision.empty()) Fail(ErrorCode::kUsage, "--revision is for a Hub id, not a folder");
    return folder;
  }
  if (std::filesystem::exists(text, ignored)) FailForFile(text);
  if (!IsHubId(text)) {
    Fail(ErrorCode::kNotFound, "{} is neither a folder nor a Hub id such as Qwen/Qwen3-8B", text);
  }
  return HubId{.id = text, .revision = revision};
}

std::string DefaultName(const CheckpointSource& source, const std::string& revision) {
  std::string name;
  if (const auto* hub = std::get_if<HubId>(&source)) {
    name = hub->id;
  } else {
    Path folder = std::get<Path>(source);
    // AirLLM gives every split the same name, so it takes that of its checkpoint.
    const std::string packing = folder.extension();
    const bool is_split = folder.stem() == "splitted_model";
    if (is_split) folder = folder.parent_path();
    const std::optional<HubSnapshot> snapshot = SnapshotAt(folder, "");
    name = (snapshot ? snapshot->id : folder.filename().native()) + (is_split ? packing : "");
  }
  if (!revision.empty()) name += "@" + revision;
  if (!IsModelName(name)) Fail(ErrorCode::kUsage, "{:?} cannot name a model: pass --name", name);
  return name;
}

// A shared daemon opens no one's own files, so a private one does that where it can write to the
// same store.
Daemon ChooseDaemon(const v1::ImportRequest& request, const CommonFlags& common) {
  Daemon daemon = common.daemon.Connect();
  const v1::HubRepository& hub = request.source().hub();
  const bool needs_own_files =
      request.source().has_folder() || request.config_from().has_folder() ||
      (!hub.cache().empty() && CachedRepository(hub.cache(), hub.id()).CommitOf(hub.revision()));
  if (daemon.is_private() || !needs_own_files) return daemon;
  const DaemonStatus status = daemon.Status();
  const bool is_writable =
      !status.store.empty() && access((status.store / Path(Store::kTemporary)).c_str(), W_OK) == 0;
  if (!is_writable || Store(status.store).Id() != status.store_id) return daemon;
  return Daemon::StartPrivate(status.store);
}

v1::ImportRequest RequestFor(const Flags& flags) {
  if (!flags.compress.empty() && flags.compress != "zstd") {
    Fail(ErrorCode::kUnsupported,
         "this version cannot quantize: use --compress zstd, which is lossless, instead of {}",
         flags.compress);
  }
  const CheckpointSource source = ParseSource(flags.source, flags.revision);
  v1::ImportRequest request;
  *request.mutable_source() = DescribeSource(source);
  if (flags.config_from)
    *request.mutable_config_from() = DescribeSource(ParseSource(*flags.config_from, ""));
  if (flags.name) CheckModelName(*flags.name);
  if (!flags.undo) request.set_name(flags.name ? *flags.name : DefaultName(source, flags.revision));
  v1::ImportRequest::Mode mode{};
  if (v1::ImportRequest::Mode_Parse(absl::AsciiStrToUpper(flags.mode), &mode))
    request.set_mode(mode);
  if (flags.compress == "zstd") request.set_compression(v1::ImportRequest::ZSTD);
  request.set_replace(flags.replace);
  request.set_force(flags.force);
  request.set_share(flags.share);
  request.set_dry_run(flags.dry_run);
  request.set_undo(flags.undo);
  return request;
}

void Show(const v1::ImportReport& report, const Flags& flags) {
  const bool dry_run = flags.dry_run;
  const v1::ModelSummary& model = report.model();
  std::string bytes =
      std::format("{} linked, {} copied, {} deduplicated", FormatSize(report.bytes_linked()),
                  FormatSize(report.bytes_copied()), FormatSize(report.bytes_deduplicated()));
  if (report.bytes_downloaded() > 0) {
    bytes += std::format(", {} downloaded", FormatSize(report.bytes_downloaded()));
  } else if (report.bytes_moved() > 0) {
    bytes += std::format(", {} moved", FormatSize(report.bytes_moved()));
  }
  if (!flags.compress.empty())
    bytes += std::format("; {} stored", FormatSize(report.bytes_stored()));
  if (report.has_model()) {
    PrintLine(std::format("{} {}: {} parameters in {} shards; {}",
                          dry_run ? "would import" : "imported", model.name(),
                          FormatCount(model.parameters()), model.shards(), bytes));
  }
  for (const std::string& file : report.files_deleted()) {
    PrintLine((dry_run ? "would delete " : "deleted ") + file);
  }
  for (const std::string& file : report.files_kept())
    PrintLine((dry_run ? "would keep " : "kept ") + file);
  for (const std::string& file : report.files_restored()) PrintLine("restored " + file);
}

void Import(const Flags& flags, const CommonFlags& common) {
  const v1::ImportRequest request = RequestFor(flags);
  const Daemon daemon = ChooseDaemon(request, common);
  v1::ImportReport report = Control(daemon).Import(request, ShowProgress());
  for (const std::string& warning : report.warnings()) LogWarning(warning);
  if (!common.json) {
    Show(report, flags);
    return;
  }
  OrderedJson json = report.has_model() ? ToJson(report.model()) : OrderedJson::object();
  report.clear_model();
  json.update(ToJson(report));
  json["dry_run"] = flags.dry_run;
  PrintJson(json);
}

}  // namespace

void DefineImport(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Put a checkpoint in the store");
  command.add_option("SOURCE", flags->source, "A checkpoint's folder, a Hub id or an AirLLM split")
      ->required();
  command.add_option("--name", flags->name, "The model's name [the folder's name, or the Hub id]");
  command.add_option("--revision", flags->revision, "A branch, tag or commit on the Hub [main]");
  command
      .add_option("--mode", flags->mode,
                  "link shares your files with the store, so you must not overwrite them, and "
                  "move deletes them [auto: link where that is safe, else copy]")
      ->check(CLI::IsMember({"auto", "link", "copy", "move"}));
  command
      .add_option("--compress", flags->compress,
                  "zstd is lossless, and makes bf16 weights about a third smaller")
      ->check(CLI::IsMember({"zstd", "8bit", "4bit"}).description("{zstd}"));
  command
      .add_option("--config-from", flags->config_from,
                  "Take the config and the tokenizer from here")
      ->type_name("DIR|HUB_ID");
  command.add_flag("--replace", flags->replace, "Let the name move from another model");
  command.add_flag("--force", flags->force, "Let --replace take another user's name");
  command.add_flag("--share", flags->share, "Let a gated or owner-only source into a shared store");
  CLI::Option* dry_run =
      command.add_flag("--dry-run", flags->dry_run, "Only say what would be done");
  command.add_flag("--undo", flags->undo, "Put back the files of an unfinished move")
      ->excludes(dry_run);
  AddExamples(command,
              {"shardctl import HuggingFaceTB/SmolLM2-135M-Instruct",
               "shardctl import ./checkpoint-900 --name my-tune --store /nas/models",
               "shardctl import ./splitted_model --config-from Qwen/Qwen3-32B --mode move"});
  command.callback([flags, &common] { Import(*flags, common); });
}

}  // namespace shardd::ctl
