#include "infer-client/cli/flags.h"
#include "infer-client/cli/prompt.h"
#include "infer-client/cli/report.h"

namespace shardd::infer {
namespace {

struct Flags {
  ModelFlags model;
  PromptFlags prompt;
  DeviceFlags device;
  ReportFlags report;
  Path out;
};

void Run(const Flags& flags) {
  flags.prompt.Check();
  CheckOutputPath(flags.out, "--out");
  Report report(flags.report);
  std::optional<Timeline::Span> loading(std::in_place, report.timeline(), Activity::kLoad);
  const std::unique_ptr<Device> device = flags.device.Open();
  const Model model = flags.model.Open(Model::Need::kWeights);
  const Prompt prompt =
      flags.prompt.Read(model, flags.prompt.is_text() ? model.LoadTokenizer() : std::nullopt);
  const Budget budget(model, *device, {.prompt_tokens = std::ssize(prompt.tokens)},
                      flags.device.limits);
  loading.reset();

  const Engine engine{
      .model = model, .device = *device, .budget = budget, .timeline = report.timeline()};
  const Stats stats = WriteLogits(engine, prompt.tokens, flags.out);
  if (flags.model.json) {
    Print(ToText({{"out", flags.out.native()},
                  {"tokens", prompt.tokens},
                  {"stats", ToJson(stats, budget.job)}}) +
          "\n");
  }
  report.Finish(engine, stats);
}

}  // namespace

void DefineLogits(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.description("Write the logits of every position of a prompt");
  flags->model.AddTo(command);
  flags->prompt.AddTo(command, PromptFlags::Template::kOnRequest);
  command.add_option("--out", flags->out, "A safetensors file, for one fp32 tensor named logits")
      ->type_name("FILE")
      ->required();
  flags->device.AddTo(command);
  flags->report.AddTo(command);
  AddExamples(
      command,
      {R"(infer-client logits Qwen/Qwen3-8B "The capital of Peru is" --out logits.safetensors)",
       "infer-client logits ./checkpoint --tokens 1,2,3 --out logits.safetensors"});
  command.callback([flags] { Run(*flags); });
}

}  // namespace shardd::infer
