#include <format>

#include "shardd/base/error.h"
#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

void Verify(const v1::VerifyRequest& request, const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  const v1::VerifyReport report = Control(daemon).Verify(request, ShowProgress());
  if (common.json) PrintJson(ToJson(report));
  int damaged = 0;
  for (const v1::VerifyReport::Model& model : report.models()) {
    if (!model.problems().empty()) ++damaged;
    if (common.json) continue;
    PrintLine(model.name() + (model.problems().empty() ? ": ok" : ": damaged"));
    for (const std::string& problem : model.problems()) PrintLine("  " + problem);
  }
  if (damaged > 0) {
    Fail(ErrorCode::kCorrupt, "{} of {} models are damaged: import each again to repair it",
         damaged, report.models_size());
  }
}

}  // namespace

void DefineVerify(CLI::App& command, const CommonFlags& common) {
  const auto request = std::make_shared<v1::VerifyRequest>();
  command.description("Read every byte, and check it against its SHA-256");
  AddModel(command, *request->mutable_name(), "A name in the store [every model]");
  AddExamples(command, {"shardctl verify", "shardctl verify Qwen/Qwen3-8B --json"});
  command.callback([request, &common] { Verify(*request, common); });
}

}  // namespace shardd::ctl
