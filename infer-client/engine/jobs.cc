#include "infer-client/engine/jobs.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "infer-client/engine/runner.h"
#include "infer-client/engine/sampler.h"
#include "infer-client/text/stop_strings.h"
#include "shardd/base/error.h"
#include "shardd/base/file_system.h"

namespace shardd::infer {
namespace {

Runner Load(const Engine& engine) {
  const Timeline::Span span(engine.timeline, Activity::kLoad);
  engine.budget.CheckAvailable(engine.model, engine.device);
  return {engine.model, engine.device, engine.budget, engine.timeline};
}

// Loads the model, and calls `job` with it.
template <typename Work>
auto WithRunner(const Engine& engine, const Work& job) {
  const c10::InferenceMode no_gradients;
  try {
    Runner runner = Load(engine);
    return job(runner);
  } catch (const c10::OutOfMemoryError&) {
    const uint64_t fewer =
        std::min(engine.budget.planned_bytes(), engine.device.FreeMemory()) * 3 / 4;
    Fail(ErrorCode::kExhausted,
         "{} ran out of memory, which other jobs may be using: try --memory {}",
         engine.device.id().str(),
         FormatSizeFlag(std::max(fewer, LeastMemory(engine.budget.demand))));
  }
}

Stats StatsOf(const Engine& engine, const Runner& runner, double prefill_seconds,
              double decode_seconds) {
  return {.load_seconds = engine.timeline.Seconds(Activity::kLoad),
          .prefill_seconds = prefill_seconds,
          .decode_seconds = decode_seconds,
          .passes = runner.passes(),
          .bytes_streamed = runner.bytes_streamed(),
          .bytes_uploaded = runner.bytes_uploaded()};
}

Generation Continue(const Engine& engine, Runner& runner, std::span<const Token> prompt,
                    const Settings& settings, Detokenizer* detokenizer, const Audience& show) {
  Generation result;
  StopStrings stops(settings.stops);
  const auto release = [&](std::optional<Token> token, const std::string& text) {
    result.text += text;
    show(token, text);
  };

  std::vector<Token> sequence(prompt.begin(), prompt.end());
  const Clock::time_point start = Clock::now();
  double prefill_seconds = 0;
  for (int64_t count = 0; count < engine.budget.job.new_tokens; ++count) {
    const at::Tensor logits = runner.Predict(count == 0 ? prompt : std::span(sequence).last(1));
    const Timeline::Span span(engine.timeline, Activity::kSample);
    Token token = Sample(logits, sequence, settings.sampling);
    if (count < std::ssize(settings.forced_tokens)) token = settings.forced_tokens[count];
    if (count == 0) prefill_seconds = SecondsSince(start);
    sequence.push_back(token);
    result.tokens.push_back(token);

    const bool ends = std::ranges::contains(settings.end_tokens, token);
    release(token, detokenizer != nullptr && !ends ? stops.Add(detokenizer->Add(token)) : "");
    if (ends) result.end = Generation::End::kEndToken;
    if (ends || stops.stopped()) break;
  }
  if (detokenizer != nullptr) {
    const std::string rest = stops.Add(detokenizer->Finish());
    release(std::nullopt, rest + stops.Finish());
  }
  if (stops.stopped()) result.end = Generation::End::kStopString;
  result.stats = StatsOf(engine, runner, prefill_seconds, SecondsSince(start) - prefill_seconds);
  return result;
}

}  // namespace

Generation Generate(const Engine& engine, std::span<const Token> prompt, const Settings& settings,
                    Detokenizer* detokenizer, const Audience& show) {
  return WithRunner(engine, [&](Runner& runner) {
    return Continue(engine, runner, prompt, settings, detokenizer, show);
  });
}

Stats WriteLogits(const Engine& engine, std::span<const Token> prompt, const Path& path) {
  const int64_t vocabulary = engine.model.network.architecture.vocabulary();
  TensorEntry entry{.name = "logits", .dtype = "F32", .shape = {std::ssize(prompt), vocabulary}};
  PendingFile file(FileSystem::Real(), absolute(path).parent_path());
  file.Write(0, LayOutSafetensors({&entry, 1}));

  const auto write = [&](int64_t first_row, int64_t column, const at::Tensor& piece) {
    const at::Tensor logits = piece.to(at::kCPU, at::kFloat);
    const std::span<const float> all(logits.const_data_ptr<float>(), logits.numel());
    for (int64_t row = 0; row < logits.size(0); ++row) {
      file.Write(entry.offset + ((((first_row + row) * vocabulary) + column) * sizeof(float)),
                 std::as_bytes(all.subspan(row * logits.size(1), logits.size(1))));
    }
  };
  const Stats stats = WithRunner(engine, [&](Runner& runner) {
    const Clock::time_point start = Clock::now();
    runner.Score(prompt, write);
    return StatsOf(engine, runner, SecondsSince(start), 0);
  });
  file.Publish(path);
  return stats;
}

}  // namespace shardd::infer
