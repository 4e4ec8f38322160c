#include "infer-client/ops/device.h"

#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include "infer-client/ops/kernels.h"
#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/timeline.h"

namespace shardd::infer {
namespace {

class Cpu : public Device {
 public:
  c10::Device id() const override { return c10::kCPU; }

  std::string Describe() const override {
    return std::format("cpu, {} threads", at::get_num_threads());
  }

  // The rest is for the programs themselves, and for the machine's other work.
  uint64_t FreeMemory() const override {
    const uint64_t available = AvailableMemory();
    return available - std::min(available, (64 * kMiB) + (available / 16));
  }

  FloatType ComputeType(FloatType /*weights*/) const override { return FloatType::kFloat32; }

  std::unique_ptr<Kernels> MakeKernels(FloatType /*weights*/) const override {
    return MakeCpuKernels();
  }

  std::unique_ptr<TileFeed> OpenFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                     const Plan& plan) const override {
    return OpenHostFeed(open, tiles, plan);
  }
};

}  // namespace

double Device::MeasureMemoryRate() const {
  constexpr int64_t kBytes = 128 * kMiB;  // More than a cache holds.
  const at::Tensor block = at::ones({kBytes / 4}, at::device(id()).dtype(at::kFloat));
  block.sum().item<float>();
  const Clock::time_point start = Clock::now();
  block.sum().item<float>();
  return kBytes / SecondsSince(start);
}

std::unique_ptr<Device> Device::Open(const Options& options) {
  // It also makes OpenMP, on which our kernels run, agree with ATen.
  at::set_num_threads(options.threads.value_or(at::get_num_threads()));
  if (options.name == "auto" || options.name == "cpu") return std::make_unique<Cpu>();
  if (options.name != "cuda" && !options.name.starts_with("cuda:")) {
    Fail(ErrorCode::kUsage, "--device takes auto, cpu, cuda or cuda:N, not {:?}", options.name);
  }
  Fail(ErrorCode::kUnavailable, "there is no device {}: this infer-client was built without CUDA",
       options.name);
}

}  // namespace shardd::infer
