// `rm`, and `restore`, which undoes it.
#include <format>

#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

using Call = v1::NameReply (Control::*)(const v1::NameRequest&) const;

// `done` is the message, with {0} for the name.
void Define(CLI::App& command, const CommonFlags& common, Call call, std::string_view done) {
  const auto request = std::make_shared<v1::NameRequest>();
  AddModel(command, *request->mutable_name(), "The model's name")->required();
  command.add_flag_callback(
      "--force", [request] { request->set_force(true); },
      "Go ahead although the name is another user's");
  command.callback([request, call, done, &common] {
    const Daemon daemon = common.daemon.Connect();
    const v1::NameReply reply = (Control(daemon).*call)(*request);
    if (common.json) {
      PrintJson(ToJson(reply));
    } else {
      PrintLine(std::vformat(done, std::make_format_args(reply.name())));
    }
  });
}

}  // namespace

void DefineRm(CLI::App& command, const CommonFlags& common) {
  command.description("Remove a model. Running jobs keep it, and gc frees its space later");
  AddExamples(command, {"shardctl rm my-tune", "shardctl rm Qwen/Qwen3-8B --force"});
  Define(command, common, &Control::Remove,
         "removed {0}: `shardctl restore {0}` brings it back until gc frees its space");
}

void DefineRestore(CLI::App& command, const CommonFlags& common) {
  command.description("Undo the last `rm` or `import --replace` of a name");
  AddExamples(command, {"shardctl restore my-tune"});
  Define(command, common, &Control::Restore, "restored {0}");
}

}  // namespace shardd::ctl
