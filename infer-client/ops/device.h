#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "infer-client/weights/tile_feed.h"
#include "infer-client/weights/uploader.h"

namespace shardd::infer {

class Kernels;

// Where a model computes. Nothing above this interface knows which kind it is.
class Device {
 public:
  struct Options {
    std::string name = "auto";  // Or cpu, cuda, cuda:N or emulated.
    std::optional<int> threads;
    bool fp32 = false;  // For a GPU, which otherwise computes in the weights' type.
    bool bf16 = false;  // For the CPU, which otherwise computes in fp32.
    Uploader::Route route = Uploader::Route::kAuto;
  };

  static std::unique_ptr<Device> Open(const Options& options);

  virtual ~Device() = default;

  virtual c10::Device id() const = 0;
  // For people.
  virtual std::string Describe() const = 0;
  // The way to a device that has memory of its own. It is null for the CPU.
  virtual Link* link() const = 0;

  virtual uint64_t FreeMemory() const = 0;
  // What its kernels take for themselves, whatever the job.
  virtual uint64_t WorkspaceBytes() const = 0;
  // The type of the activations inside a block, for weights of this type.
  virtual FloatType ComputeType(FloatType weights) const = 0;

  virtual std::unique_ptr<Kernels> MakeKernels(FloatType weights) const = 0;
  virtual std::unique_ptr<TileFeed> OpenFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                             const Plan& plan, const HostPlan& host) const = 0;

  // In bytes a second, from tests that take milliseconds: reading its own memory, and uploading.
  double MeasureMemoryRate() const;
  std::optional<double> MeasureUploadRate() const;
};

}  // namespace shardd::infer
