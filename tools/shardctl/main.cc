#include "tools/shardctl/commands.h"

int main(int argc, char** argv) {
  namespace ctl = shardd::ctl;
  ctl::CommonFlags common;
  return shardd::RunProgram(argc, argv, "shardctl", [&](CLI::App& app) {
    app.description(
        "Puts models in a store, looks after it, and shows what it and its daemon hold.");
    app.require_subcommand(1);
    shardd::AddExamples(app, {"shardctl init /nas/models --group lab",
                              "shardctl import Qwen/Qwen3-8B --store /nas/models",
                              "shardctl list --store /nas/models"});
    for (const auto& [name, define] : {std::pair{"import", &ctl::DefineImport},
                                       {"list", &ctl::DefineList},
                                       {"show", &ctl::DefineShow},
                                       {"rm", &ctl::DefineRm},
                                       {"restore", &ctl::DefineRestore},
                                       {"export", &ctl::DefineExport},
                                       {"verify", &ctl::DefineVerify},
                                       {"gc", &ctl::DefineGc},
                                       {"warm", &ctl::DefineWarm},
                                       {"unpin", &ctl::DefineUnpin},
                                       {"evict", &ctl::DefineEvict},
                                       {"jobs", &ctl::DefineJobs},
                                       {"init", &ctl::DefineInit},
                                       {"status", &ctl::DefineStatus},
                                       {"doctor", &ctl::DefineDoctor}}) {
      CLI::App& command = *app.add_subcommand(name);
      define(command, common);
      if (define != &ctl::DefineInit) common.daemon.AddTo(command);
      command.add_flag("--json", common.json, "Print one JSON document");
    }
  });
}
