#include "tools/shardctl/commands.h"

int main(int argc, char** argv) {
  namespace ctl = shardd::ctl;
  ctl::CommonFlags common;
  return shardd::RunProgram(argc, argv, "shardctl", [&](CLI::App& app) {
    app.description("Puts models in a store, and shows what a store and its daemon hold.");
    app.require_subcommand(1);
    shardd::AddExamples(app, {"shardctl import Qwen/Qwen3-8B --store /nas/models",
                              "shardctl list --store /nas/models"});
    for (const auto& [name, define] : {std::pair{"import", &ctl::DefineImport},
                                       {"list", &ctl::DefineList},
                                       {"show", &ctl::DefineShow},
                                       {"status", &ctl::DefineStatus}}) {
      CLI::App& command = *app.add_subcommand(name);
      define(command, common);
      common.daemon.AddTo(command);
      command.add_flag("--json", common.json, "Print one JSON document");
    }
  });
}
