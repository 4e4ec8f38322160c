#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "infer-client/weights/tile_feed.h"

namespace shardd::infer {

class Kernels;

// Where a model computes. Nothing above this interface knows which kind it is.
class Device {
 public:
  struct Options {
    std::string name = "auto";  // Or cpu, cuda or cuda:N.
    std::optional<int> threads;
  };

  static std::unique_ptr<Device> Open(const Options& options);

  virtual ~Device() = default;

  virtual c10::Device id() const = 0;
  // For people.
  virtual std::string Describe() const = 0;
  // What a job may take if it is given no budget.
  virtual uint64_t FreeMemory() const = 0;
  // The bytes a second at which it reads its own memory, from a test that takes milliseconds.
  double MeasureMemoryRate() const;
  // The type of the activations inside a block, for weights of this type.
  virtual FloatType ComputeType(FloatType weights) const = 0;

  virtual std::unique_ptr<Kernels> MakeKernels(FloatType weights) const = 0;
  virtual std::unique_ptr<TileFeed> OpenFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                             const Plan& plan) const = 0;
};

}  // namespace shardd::infer
