#include <ATen/Parallel.h>

#include <format>

#include "infer-client/ops/devices.h"
#include "infer-client/ops/kernels.h"
#include "shardd/base/host.h"

namespace shardd::infer {
namespace {

class Cpu : public Device {
 public:
  explicit Cpu(bool may_round) : may_round_(may_round) {}

  c10::Device id() const override { return c10::kCPU; }
  std::string Describe() const override {
    return std::format("cpu, {} threads", at::get_num_threads());
  }
  Link* link() const override { return nullptr; }

  uint64_t FreeMemory() const override { return AvailableMemory(); }
  uint64_t WorkspaceBytes() const override { return 0; }
  FloatType ComputeType(FloatType /*weights*/) const override { return FloatType::kFloat32; }

  std::unique_ptr<Kernels> MakeKernels(FloatType /*weights*/) const override {
    return MakeCpuKernels(may_round_);
  }

  std::unique_ptr<TileFeed> OpenFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                     const Plan& plan, const HostPlan& /*host*/) const override {
    return OpenHostFeed(open, tiles, plan);
  }

 private:
  bool may_round_;
};

}  // namespace

std::unique_ptr<Device> OpenCpu(const Device::Options& options) {
  return std::make_unique<Cpu>(options.bf16);
}

}  // namespace shardd::infer
