// `evict`, and `unpin`, which only allows it.
#include <format>

#include "tools/shardctl/nodes.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  v1::DropRequest request;
  Nodes nodes;
};

using Call = v1::DropReply (Control::*)(const v1::DropRequest&) const;

void Define(CLI::App& command, const CommonFlags& common, Call call) {
  const auto flags = std::make_shared<Flags>();
  AddModel(command, *flags->request.mutable_model(), "The model's name")->required();
  command.add_flag_callback(
      "--force", [flags] { flags->request.set_force(true); }, "Drop other users' pins too");
  flags->nodes.AddTo(command);
  command.callback([flags, call, &common] {
    flags->nodes.Run(common, [&](const Daemon& daemon) -> Outcome {
      const v1::DropReply reply = (Control(daemon).*call)(flags->request);
      const std::string& model = flags->request.model();
      return {ToJson(reply), call == &Control::Unpin
                                 ? "unpinned " + model
                                 : std::format("evicted {}: {} of RAM and {} of disk", model,
                                               FormatSize(reply.ram_bytes_freed()),
                                               FormatSize(reply.disk_bytes_freed()))};
    });
  });
}

}  // namespace

void DefineUnpin(CLI::App& command, const CommonFlags& common) {
  command.description("Drop your pins of a model, which stays cached until its room is needed");
  AddExamples(command, {"shardctl unpin Qwen/Qwen3-32B"});
  Define(command, common, &Control::Unpin);
}

void DefineEvict(CLI::App& command, const CommonFlags& common) {
  command.description("Take a model out of a node's tiers. Running jobs go on");
  AddExamples(command,
              {"shardctl evict Qwen/Qwen3-32B", "shardctl evict my-tune --nodes 'gpu[01-08]'"});
  Define(command, common, &Control::Evict);
}

}  // namespace shardd::ctl
