#include "infer-client/cli/flags.h"

#include <format>
#include <map>

#include "shardd/base/log.h"

namespace shardd::infer {

void ModelFlags::AddTo(CLI::App& command) {
  command.add_option("MODEL", name, "A name in the store, a Hub id or a checkpoint's folder")
      ->required();
  daemon.AddTo(command);
  command.add_flag("--json", json, "Print one JSON document");
}

void DeviceFlags::AddTo(CLI::App& command) {
  constexpr int kMostThreads = 1024;
  AddSizeOption(command, "--memory", limits.memory,
                "The most for weights, KV cache and activations [most of what is free]");
  AddSizeOption(command, "--host-memory", limits.host_memory,
                "The most RAM for this program and a private daemon [most of what is free]");
  command.add_option("--device", options.name, "Where to compute [auto]")
      ->type_name("auto|cpu|cuda[:N]");
  command.add_option("--threads", options.threads, "Threads that compute [one for each core]")
      ->check(Between(1, kMostThreads));
  CLI::Option* fp32 = command.add_flag("--fp32", options.fp32, "Compute in fp32 on a GPU too");
  command
      .add_flag("--bf16", options.bf16,
                "Let the CPU round a prompt's activations to bf16, for speed")
      ->excludes(fp32);
  const std::map<std::string, Uploader::Route> routes = {{"auto", Uploader::Route::kAuto},
                                                         {"direct", Uploader::Route::kDirect},
                                                         {"bounce", Uploader::Route::kBounce}};
  command
      .add_option_function<std::string>(
          "--uploads", [this, routes](const std::string& name) { options.route = routes.at(name); },
          "How tiles reach a GPU [auto]")
      ->check(CLI::IsMember(routes));
  command.add_option("--draft", "How to draft tokens [none]")->check(CLI::IsMember({"none"}));
}

std::unique_ptr<Device> DeviceFlags::Open() const {
  std::unique_ptr<Device> device = Device::Open(options);
  if (options.name == "auto") LogInfo("computing on " + device->Describe());
  return device;
}

CLI::Validator Between(double least, double most) {
  return {[=](const std::string& text) {
            double value = 0;
            if (CLI::detail::lexical_cast(text, value) && value >= least && value <= most)
              return std::string();
            return std::format("{} is not a number from {} to {}", text, least, most);
          },
          ""};
}

}  // namespace shardd::infer
