#include "infer-client/cli/flags.h"

#include <format>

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
  AddSizeOption(command, "--memory", memory,
                "The most for weights, KV cache and activations [most of what is free]");
  command.add_option("--device", options.name, "Where to compute [auto]")
      ->type_name("auto|cpu|cuda[:N]");
  command.add_option("--threads", options.threads, "Threads that compute [one for each core]")
      ->check(Between(1, kMostThreads));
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
