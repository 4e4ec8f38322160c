#include <cstdlib>

#include "infer-client/cli/commands.h"

int main(int argc, char** argv) {
  namespace infer = shardd::infer;
  // Idle OpenMP workers would otherwise spin for 200 ms, on the cores that the daemon reads with.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there are no threads yet.
  setenv("KMP_BLOCKTIME", "200us", /*replace=*/0);
  return shardd::RunProgram(argc, argv, "infer-client", [](CLI::App& app) {
    app.description("Runs a language model in less memory than its weights take.");
    app.require_subcommand(1);
    shardd::AddExamples(app, {R"(infer-client generate Qwen/Qwen3-8B "Why is the sky blue?")",
                              "infer-client plan Qwen/Qwen3-32B --memory 8GiB"});
    infer::DefineGenerate(*app.add_subcommand("generate"));
    infer::DefineLogits(*app.add_subcommand("logits"));
    infer::DefinePlan(*app.add_subcommand("plan"));
    infer::DefineTokenize(*app.add_subcommand("tokenize"));
  });
}
