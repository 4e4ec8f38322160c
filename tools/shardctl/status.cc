#include <algorithm>
#include <format>

#include "shardd/base/duration.h"
#include "shardd/base/error.h"
#include "shardd/base/table.h"
#include "tools/shardctl/nodes.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string warm;
  v1::Tier tier = v1::ANY;
};

// It is rounded down, so 100% means all.
std::string Share(uint64_t part, uint64_t whole) {
  return std::format("{}%", whole == 0 ? 100 : 100 * part / whole);
}

Table NodeTable(const Daemon& daemon, const v1::StatusReply& status) {
  Table table = {{"daemon", daemon.is_private() ? "none: each command starts a private one"
                                                : daemon.address()},
                 {"version", status.version()}};
  std::string note = status.store_id().empty() ? " (nothing imported yet)" : "";
  if (status.origin_stalled_seconds() > 0) {
    note = std::format(" (not answering for {})",
                       FormatDuration(DurationOf(status.origin_stalled_seconds())));
  }
  const bool has_store = status.upstream().empty();
  table.push_back(
      {has_store ? "store" : "upstream", (has_store ? status.store() : status.upstream()) + note});
  table.push_back({"reader", status.reader()});
  if (daemon.is_private()) return table;

  table.push_back(
      {"RAM", std::format("{} of {} used, {} leased", FormatSize(status.ram_used()),
                          FormatSize(status.ram_capacity()), FormatSize(status.ram_leased()))});
  table.push_back(
      {"disk", status.disk_capacity() == 0
                   ? "none"
                   : std::format("{} of {} used, {} held for pins and jobs, {} errors",
                                 FormatSize(status.disk_used()), FormatSize(status.disk_capacity()),
                                 FormatSize(status.disk_pinned()), status.disk_errors())});
  table.push_back({"served", FormatSize(status.bytes_served())});
  table.push_back(
      {"found",
       std::format("{} in RAM, {} on disk, {} at peers, {} at the {}",
                   FormatSize(status.bytes_from_ram()), FormatSize(status.bytes_from_disk()),
                   FormatSize(status.bytes_from_peers()), FormatSize(status.bytes_from_origin()),
                   has_store ? "store" : "upstream")});
  table.push_back({"jobs", std::format("{} running", status.jobs_running())});
  table.push_back(
      {"clients", std::format("{}, with {} leases", status.clients(), status.leases())});
  for (const v1::Session& session : status.sessions()) {
    table.push_back({"", std::format("{} reads {} over {}", session.user(), session.model(),
                                     session.transport())});
  }
  for (const v1::Peer& peer : status.peers()) {
    table.push_back(
        {"peer", std::format("{}: {} received{}", peer.address(), FormatSize(peer.bytes_received()),
                             peer.problem().empty() ? "" : "; passed over: " + peer.problem())});
  }
  return table;
}

Table ModelTable(const v1::StatusReply& status) {
  Table table = {{"MODEL", "SIZE", "WARM", "RAM", "DISK", "PINS"}};
  for (const v1::Warmth& model : status.models()) {
    std::string pins;
    for (const v1::Pin& pin : model.pins()) {
      const Duration left = DurationOf(std::max(pin.expires() - SecondsIn(WallTime()), 0.0));
      pins += std::format("{}{} {} for {}", pins.empty() ? "" : ", ", pin.owner(),
                          NameOf(pin.tier()), FormatDuration(left));
    }
    table.push_back(
        {model.name(), FormatSize(model.bytes()), Share(model.warm_bytes(), model.bytes()),
         Share(model.ram_bytes(), model.bytes()), Share(model.disk_bytes(), model.bytes()), pins});
  }
  return table;
}

v1::StatusReply StatusOf(const Daemon& daemon) {
  v1::StatusRequest request;
  request.set_models(true);
  return Control(daemon).Status(request);
}

Outcome CheckWarm(const Daemon& daemon, const Flags& flags) {
  // Opening it first tells the node if the name has moved to another model.
  daemon.Open(flags.warm, {});
  const v1::StatusReply status = StatusOf(daemon);
  const auto model = std::ranges::find(status.models(), flags.warm, &v1::Warmth::name);
  if (model == status.models().end()) Fail(ErrorCode::kNotFound, "{} is not warm", flags.warm);
  const uint64_t bytes =
      std::array{model->warm_bytes(), model->disk_bytes(), model->ram_bytes()}.at(flags.tier);
  const std::string place = flags.tier == v1::ANY ? "" : " " + NameOf(flags.tier);
  if (bytes < model->bytes()) {
    Fail(ErrorCode::kNotFound, "{} is {} warm{}", flags.warm, Share(bytes, model->bytes()), place);
  }
  return {ToJson(*model), flags.warm + " is warm" + place};
}

void Show(const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  const v1::StatusReply status = StatusOf(daemon);
  if (common.json) {
    OrderedJson json = {{"daemon", daemon.is_private() ? "private" : daemon.address()}};
    json.update(ToJson(status));
    PrintJson(json);
    return;
  }
  Print(FormatTable(NodeTable(daemon, status)));
  if (!status.models().empty()) Print("\n" + FormatTable(ModelTable(status)));
}

}  // namespace

void DefineStatus(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  const auto nodes = std::make_shared<Nodes>();
  command.description("Show a daemon's tiers, its clients and how warm each model is");
  CLI::Option* warm =
      command
          .add_option("--warm", flags->warm,
                      "Only check that all of this model is warm, and exit 1 if not")
          ->type_name("MODEL")
          ->each(CheckModelName);
  AddTier(command, flags->tier, "Where --warm wants it [either]")->needs(warm);
  nodes->AddTo(command);
  command.get_option("--nodes")->needs(warm);
  AddExamples(command,
              {"shardctl status", "shardctl status --warm Qwen/Qwen3-32B --nodes 'gpu[01-08]'"});
  command.callback([flags, nodes, &common] {
    if (flags->warm.empty()) {
      Show(common);
    } else {
      nodes->Run(common, [&](const Daemon& daemon) { return CheckWarm(daemon, *flags); });
    }
  });
}

}  // namespace shardd::ctl
