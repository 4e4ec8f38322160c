#include <format>

#include "shardd/base/duration.h"
#include "shardd/base/log.h"
#include "shardd/base/table.h"
#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

Table ModelTable(const v1::ListReply& list) {
  Table table = {{"NAME", "OWNER", "SIZE", "FREES", "PARAMETERS", "DTYPE", "ORIGIN"}};
  for (const v1::ModelSummary& model : list.models()) {
    if (model.has_problem()) {
      table.push_back({model.name(), model.owner(), "damaged: " + model.problem()});
    } else {
      table.push_back({model.name(), model.owner(), FormatSize(model.bytes()),
                       FormatSize(model.bytes_freeable()), FormatCount(model.parameters()),
                       model.dtype(), model.origin()});
    }
  }
  return table;
}

Table RemovalTable(const v1::ListReply& list) {
  Table table = {{"NAME", "OWNER", "REMOVED"}};
  for (const v1::Removal& removal : list.removed()) {
    table.push_back({removal.name(), removal.owner(),
                     FormatDuration(std::chrono::seconds(removal.age_seconds())) + " ago"});
  }
  return table;
}

void List(bool removed, const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  const v1::ListReply list = Control(daemon).List();
  if (common.json) {
    const char* key = removed ? "removed" : "models";
    PrintJson({{key, ToJson(list)[key]}});
    return;
  }
  const Table table = removed ? RemovalTable(list) : ModelTable(list);
  if (table.size() > 1) {
    Print(FormatTable(table));
  } else {
    LogInfo(std::format("there are no {}models in {}", removed ? "removed " : "",
                        daemon.Status().store));
  }
}

}  // namespace

void DefineList(CLI::App& command, const CommonFlags& common) {
  const auto removed = std::make_shared<bool>();
  command.description("List the models, with their owners and what removing each would free");
  command.add_flag("--removed", *removed, "List those that `restore` can bring back");
  AddExamples(command, {"shardctl list", "shardctl list --store /nas/models --json"});
  command.callback([removed, &common] { List(*removed, common); });
}

}  // namespace shardd::ctl
