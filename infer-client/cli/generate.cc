#include <array>
#include <limits>

#include "infer-client/cli/flags.h"
#include "infer-client/cli/prompt.h"
#include "infer-client/cli/report.h"
#include "shardd/base/error.h"
#include "shardd/base/log.h"

namespace shardd::infer {
namespace {

struct Flags {
  ModelFlags model;
  PromptFlags prompt;
  DeviceFlags device;
  ReportFlags report;
  Preferences preferences;
  int64_t max_tokens = 256;
  std::optional<std::string> feed;
};

// A raw prompt's text runs on into what is generated. A chat's answer starts afresh.
std::span<const Token> ContextOf(const Prompt& prompt) {
  constexpr size_t kEnough = 8;
  return std::span(prompt.tokens)
      .last(prompt.is_chat ? 0 : std::min(prompt.tokens.size(), kEnough));
}

OrderedJson ToJson(const Generation& result, const Job& job, bool has_text) {
  constexpr std::array kEnds = {"length", "eos", "stop"};
  return {{"text", has_text ? OrderedJson(result.text) : nullptr},
          {"tokens", result.tokens},
          {"finish", kEnds.at(std::to_underlying(result.end))},
          {"stats", ToJson(result.stats, job)}};
}

void Run(const Flags& flags) {
  flags.prompt.Check();
  if (std::ranges::contains(flags.preferences.stops, ""))
    Fail(ErrorCode::kUsage, "--stop is empty");
  const std::vector<Token> feed =
      flags.feed ? ParseTokens(*flags.feed, "--feed") : std::vector<Token>();
  Report report(flags.report);
  std::optional<Timeline::Span> loading(std::in_place, report.timeline(), Activity::kLoad);

  const std::unique_ptr<Device> device = flags.device.Open();
  const Model model = flags.model.Open(Model::Need::kWeights);
  const std::optional<Tokenizer> tokenizer = model.LoadTokenizer();
  const Prompt prompt = flags.prompt.Read(model, tokenizer);
  Settings settings = Settings::For(model.opened, flags.preferences);
  if (!tokenizer && !flags.preferences.stops.empty()) {
    Fail(ErrorCode::kNotFound, "the model has no tokenizer.json, which --stop needs");
  }
  CheckInVocabulary(feed, model);
  settings.forced_tokens = feed;
  const Job wanted{.prompt_tokens = std::ssize(prompt.tokens),
                   .new_tokens = feed.empty() ? flags.max_tokens : std::ssize(feed)};
  const Budget budget(model, *device, wanted, flags.device.limits);
  std::optional<Detokenizer> detokenizer;
  if (tokenizer) detokenizer.emplace(*tokenizer, ContextOf(prompt));
  loading.reset();

  const Engine engine{
      .model = model, .device = *device, .budget = budget, .timeline = report.timeline()};
  std::string_view separator;
  const Generation result = Generate(
      engine, prompt.tokens, settings, detokenizer ? &*detokenizer : nullptr,
      [&](std::optional<Token> token, std::string_view text) {
        if (flags.model.json) return;
        Print(tokenizer || !token ? text
                                  : std::format("{}{}", std::exchange(separator, ","), *token));
      });
  Print(flags.model.json ? ToText(ToJson(result, budget.job, tokenizer.has_value())) + "\n" : "\n");
  if (result.end == Generation::End::kLength && budget.job.new_tokens < wanted.new_tokens) {
    LogWarning(std::format("the model's context of {} tokens is full", budget.job.positions()));
  }
  report.Finish(engine, result.stats);
}

void AddSampling(CLI::App& command, Preferences& wish) {
  constexpr double kMost = 1000;
  const auto add = [&](const char* flag, auto& value, const char* help) {
    return command.add_option(flag, value, help)
        ->group("SAMPLING (generation_config.json has the defaults)");
  };
  add("--temperature", wish.temperature, "0 is greedy")->check(Between(0, kMost));
  add("--top-k", wish.top_k, "Keep this many of the likeliest tokens; 0 keeps all")
      ->check(Between(0, std::numeric_limits<int32_t>::max()));
  add("--top-p", wish.top_p, "Keep the likeliest tokens, up to this total")->check(Between(0, 1));
  add("--min-p", wish.min_p, "Keep tokens this likely, as a share of the best")
      ->check(Between(0, 1));
  add("--repetition-penalty", wish.repetition_penalty, "1 is none")
      ->check(Between(1 / kMost, kMost));
  add("--seed", wish.seed, "Makes sampling repeatable [random]");
}

}  // namespace

void DefineGenerate(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.description("Continue a prompt, or answer it");
  flags->model.AddTo(command);
  flags->prompt.AddTo(command, PromptFlags::Template::kByDefault);
  command.add_option("--max-tokens", flags->max_tokens, "The most new tokens [256]")
      ->check(Between(1, std::numeric_limits<int32_t>::max()));
  command.add_option("--stop", flags->preferences.stops, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-eos", flags->preferences.ignore_eos, "Go on past the model's own end");
  command.add_option("--feed", flags->feed, "For benchmarks: emit these ids, one a pass")
      ->type_name("4,5,6");
  AddSampling(command, flags->preferences);
  flags->device.AddTo(command);
  flags->report.AddTo(command);
  AddExamples(command,
              {R"(infer-client generate Qwen/Qwen3-8B "Why is the sky blue?" --memory 4GiB)",
               R"(infer-client generate ./checkpoint "Once upon a time" --raw --seed 1)",
               "infer-client generate my-tune - --json < prompt.txt"});
  command.callback([flags] { Run(*flags); });
}

}  // namespace shardd::infer
