#include <format>

#include "infer-client/cli/flags.h"
#include "infer-client/cli/prompt.h"
#include "shardd/base/json.h"

namespace shardd::infer {
namespace {

struct Flags {
  ModelFlags model;
  PromptFlags prompt;
};

void Run(const Flags& flags) {
  flags.prompt.Check();
  const Model model = flags.model.Open(Model::Need::kDescription);
  const Prompt prompt = flags.prompt.Read(model, model.LoadTokenizer());
  Print(flags.model.json ? ToText({{"text", prompt.text}, {"tokens", prompt.tokens}}) + "\n"
                         : std::format("{:n}\n", prompt.tokens));
}

}  // namespace

void DefineTokenize(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.description("Show the tokens that generate would feed the model");
  flags->model.AddTo(command);
  flags->prompt.AddTo(command, PromptFlags::Template::kByDefault);
  AddExamples(command, {R"(infer-client tokenize Qwen/Qwen3-8B "Why is the sky blue?" --json)"});
  command.callback([flags] { Run(*flags); });
}

}  // namespace shardd::infer
