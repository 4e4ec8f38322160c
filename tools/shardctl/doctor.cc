#include "shardd/store/doctor.h"

#include <algorithm>

#include "shardd/base/table.h"
#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

using Verdict = Finding::Verdict;

std::vector<Finding> ExamineThrough(const Daemon& daemon) {
  const v1::StatusReply status = Control(daemon).Status({});
  if (daemon.is_private()) return Examine(Store(status.store()));
  const std::string origin = status.upstream().empty() ? status.store() : status.upstream();
  std::vector<Finding> findings = {{"daemon", Verdict::kOk, daemon.address() + " answers"}};
  if (status.origin_stalled_seconds() > 0) {
    findings.push_back({"store", Verdict::kFailed, "the daemon cannot reach " + origin});
  } else if (access(status.store().c_str(), X_OK) == 0 &&
             Store(status.store()).Id() == status.store_id()) {
    findings.append_range(Examine(Store(status.store())));
  } else {
    findings.push_back({"store", Verdict::kWarning,
                        "you can use " + origin + " only through the daemon from here"});
  }
  return findings;
}

void Doctor(const CommonFlags& common) {
  const std::vector<Finding> findings = ExamineThrough(common.daemon.Connect());
  Table table;
  OrderedJson checks = OrderedJson::array();
  for (const Finding& finding : findings) {
    const char* verdict =
        std::array{"ok", "warning", "failed"}.at(std::to_underlying(finding.verdict));
    table.push_back({verdict, finding.check, finding.detail});
    checks.push_back({{"check", finding.check}, {"verdict", verdict}, {"detail", finding.detail}});
  }
  if (common.json) {
    PrintJson({{"checks", checks}});
  } else {
    Print(FormatTable(table));
  }
  if (const auto failed = std::ranges::count(findings, Verdict::kFailed, &Finding::verdict)) {
    Fail(ErrorCode::kInvalid, "{} of {} checks failed", failed, findings.size());
  }
}

}  // namespace

void DefineDoctor(CLI::App& command, const CommonFlags& common) {
  command.description("Check that you can use the store from this host");
  AddExamples(command, {"shardctl doctor --store /nas/models", "srun -w gpu07 shardctl doctor"});
  command.callback([&common] { Doctor(common); });
}

}  // namespace shardd::ctl
