#include "infer-client/cli/report.h"

#include <iostream>

#include "shardd/base/error.h"
#include "shardd/base/table.h"

namespace shardd::infer {
namespace {

std::string Profile(const Engine& engine, const Stats& stats) {
  struct Part {
    std::string name;
    double seconds;
    std::string advice;
  };
  const auto seconds = [&](Activity activity) { return engine.timeline.Seconds(activity); };
  const double running = stats.prefill_seconds + stats.decode_seconds;
  const Plan& plan = engine.budget.plan;
  std::vector<Part> parts = {
      {"loading", stats.load_seconds, "the job is too short for anything else to matter"},
      {"waiting for weights", seconds(Activity::kWait),
       plan.streamed_bytes == 0
           ? "they are read once, and a running daemon would keep them for the next job"
           : std::format("each pass streams {}, which more --memory would cut",
                         FormatSize(plan.streamed_bytes))},
      {"products", seconds(Activity::kProduct), "weights arrive faster than the device multiplies"},
      {"attention", seconds(Activity::kAttention), "it grows with the length of the sequence"},
      {"sampling and text", seconds(Activity::kSample), "the model is small for its vocabulary"}};
  double rest = running;
  for (const Part& part : std::span(parts).subspan(1)) rest -= part.seconds;
  parts.push_back({"the rest", std::max(rest, 0.0), "norms, rotations and bookkeeping"});

  // The host sees uploads only as waits, here and there, so their time is worked out from their
  // size.
  std::optional<Part> uploads;
  if (const std::optional<double> rate = engine.device.MeasureUploadRate()) {
    const auto bytes = static_cast<double>(stats.bytes_uploaded);
    uploads = {"uploads, beside those", bytes / *rate,
               std::format("the link carries {}/s, and more --memory would spare it",
                           FormatSize(static_cast<uint64_t>(*rate)))};
    parts.push_back(*uploads);
  }

  Table table;
  for (const Part& part : parts) {
    table.push_back({part.name, std::format("{:8.3f} s", part.seconds),
                     std::format("{:3.0f}%", 100 * part.seconds / (running + stats.load_seconds))});
  }
  constexpr double kBusy = 0.7;
  const Part& worst = uploads && uploads->seconds > kBusy * running
                          ? *uploads
                          : *std::ranges::max_element(parts, {}, &Part::seconds);
  return std::format(
      "{}{} passes; {} resident; {} fetched at {}/s\nbottleneck: {} ({})\n", FormatTable(table),
      stats.passes, FormatSize(plan.resident_bytes), FormatSize(stats.bytes_streamed),
      FormatSize(static_cast<uint64_t>(static_cast<double>(stats.bytes_streamed) / running)),
      worst.name, worst.advice);
}

}  // namespace

void ReportFlags::AddTo(CLI::App& command) {
  command.add_flag("--profile", profile, "Say where the time went");
  command.add_option("--trace", trace, "Write a timeline that Perfetto opens")->type_name("FILE");
}

Report::Report(ReportFlags flags) : flags_(std::move(flags)) {
  if (!flags_.trace) return;
  CheckOutputPath(*flags_.trace, "--trace");
  trace_.emplace(FileSystem::Real(), absolute(*flags_.trace).parent_path());
  timeline_.StartTracing();
}

void Report::Finish(const Engine& engine, const Stats& stats) {
  if (flags_.profile) std::cerr << Profile(engine, stats);
  if (trace_ && flags_.trace) {
    trace_->Write(0, timeline_.Trace());
    trace_->Publish(*flags_.trace);
  }
}

OrderedJson ToJson(const Stats& stats, const Job& job) {
  return {{"load_seconds", stats.load_seconds},     {"prefill_seconds", stats.prefill_seconds},
          {"decode_seconds", stats.decode_seconds}, {"passes", stats.passes},
          {"bytes_streamed", stats.bytes_streamed}, {"bytes_uploaded", stats.bytes_uploaded},
          {"prompt_tokens", job.prompt_tokens}};
}

void CheckOutputPath(const Path& path, std::string_view flag) {
  std::error_code ignored;
  const std::filesystem::file_status status = symlink_status(path, ignored);
  if (!path.has_filename() || (exists(status) && !is_regular_file(status))) {
    Fail(ErrorCode::kUsage, "{} needs the name of a regular file, and {} is not one", flag,
         path.native());
  }
}

}  // namespace shardd::infer
