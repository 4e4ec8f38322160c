#include <format>

#include "shardd/base/log.h"
#include "shardd/base/size.h"
#include "shardd/base/table.h"
#include "tools/shardctl/commands.h"

namespace shardd::ctl {
namespace {

void List(const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  const std::vector<ModelSummary> models = daemon.List();
  if (common.json) {
    OrderedJson list = OrderedJson::array();
    for (const ModelSummary& model : models) list.push_back(ToJson(model));
    Print(ToText({{"models", list}}) + "\n");
    return;
  }
  if (models.empty()) {
    LogInfo(std::format("there are no models in {}", daemon.Status().store));
    return;
  }
  Table table = {{"NAME", "SIZE", "PARAMETERS", "DTYPE", "ORIGIN"}};
  for (const ModelSummary& model : models) {
    if (model.problem.empty()) {
      table.push_back({model.name, FormatSize(model.bytes), FormatCount(model.parameters),
                       model.dtype, model.origin});
    } else {
      table.push_back({model.name, "damaged: " + model.problem});
    }
  }
  Print(FormatTable(table));
}

}  // namespace

void DefineList(CLI::App& command, const CommonFlags& common) {
  command.description("List the models in the store");
  AddExamples(command, {"shardctl list", "shardctl list --store /nas/models --json"});
  command.callback([&common] { List(common); });
}

}  // namespace shardd::ctl
