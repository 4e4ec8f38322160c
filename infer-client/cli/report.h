#pragma once

#include <optional>

#include "infer-client/cli/commands.h"
#include "infer-client/engine/jobs.h"
#include "shardd/base/file_system.h"
#include "shardd/base/json.h"

namespace shardd::infer {

struct ReportFlags {
  void AddTo(CLI::App& command);

  bool profile = false;
  std::optional<Path> trace;
};

// Times a command, and at its end says what `--profile` and `--trace` asked for.
class Report {
 public:
  // Fails at once if the trace could not be written.
  explicit Report(ReportFlags flags);

  Timeline& timeline() { return timeline_; }
  void Finish(const Engine& engine, const Stats& stats);

 private:
  ReportFlags flags_;
  Timeline timeline_;
  std::optional<PendingFile> trace_;
};

OrderedJson ToJson(const Stats& stats, const Job& job);

// Results are put in place by renaming, which would destroy a device or a pipe of that name.
void CheckOutputPath(const Path& path, std::string_view flag);

}  // namespace shardd::infer
