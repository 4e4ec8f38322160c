// The flags that several commands have.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "infer-client/cli/commands.h"
#include "infer-client/engine/jobs.h"

namespace shardd::infer {

struct ModelFlags {
  void AddTo(CLI::App& command);
  Model Open(Model::Need need) const { return Model::Open(name, daemon, need); }

  std::string name;
  DaemonFlags daemon;
  bool json = false;
};

struct DeviceFlags {
  void AddTo(CLI::App& command);
  std::unique_ptr<Device> Open() const;

  Device::Options options;
  Limits limits;
};

// Accepts a number from `least` to `most`. Unlike CLI11's own range, it refuses NaN.
CLI::Validator Between(double least, double most);

}  // namespace shardd::infer
