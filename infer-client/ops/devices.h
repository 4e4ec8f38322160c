// The kinds of device. It is for this layer alone.
#pragma once

#include <memory>
#include <optional>

#include "infer-client/ops/device.h"

namespace shardd::infer {

std::unique_ptr<Device> OpenCpu(const Device::Options& options);

// The GPU with this index. Without one it is the first, or null if the machine shows none.
// The build takes it from cuda/cuda.cc, or from cuda/absent.cc.
std::unique_ptr<Device> OpenCuda(std::optional<int> index, const Device::Options& options);
// Whether the machine has an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide.
bool ShowsGpu();

// All of a GPU's path except the calls to CUDA, run on the CPU: for checking it where there is
// none.
std::unique_ptr<Device> OpenEmulated(const Device::Options& options);

// A device that computes through ATen, on tiles that are uploaded to it.
class Accelerator : public Device {
 public:
  Accelerator(std::unique_ptr<Link> link, Options options, bool has_bfloat16)
      : link_(std::move(link)), options_(std::move(options)), has_bfloat16_(has_bfloat16) {}

  Link* link() const override { return link_.get(); }
  uint64_t WorkspaceBytes() const override;
  FloatType ComputeType(FloatType weights) const override;
  std::unique_ptr<Kernels> MakeKernels(FloatType weights) const override;
  std::unique_ptr<TileFeed> OpenFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                     const Plan& plan, const HostPlan& host) const override;

 private:
  std::unique_ptr<Link> link_;
  Options options_;
  bool has_bfloat16_;
};

}  // namespace shardd::infer
