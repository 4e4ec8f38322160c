#include "infer-client/ops/device.h"

#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "infer-client/ops/devices.h"
#include "shardd/base/error.h"
#include "shardd/base/timeline.h"
#include "shardd/format/tiles.h"

namespace shardd::infer {
namespace {

// Runs `work` once to warm it up, and once to time it.
template <typename Work>
double RateOf(uint64_t bytes, const Work& work) {
  work();
  const Clock::time_point start = Clock::now();
  work();
  return static_cast<double>(bytes) / SecondsSince(start);
}

int ParseCudaIndex(std::string_view name) {
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (uint16_t index = 0; name.starts_with(kPrefix)) {
    const auto [end, status] = std::from_chars(name.begin() + kPrefix.size(), name.end(), index);
    if (status == std::errc() && end == name.end()) return index;
  }
  Fail(ErrorCode::kUsage, "--device takes auto, cpu, cuda or cuda:N, not {:?}", name);
}

}  // namespace

std::unique_ptr<Device> Device::Open(const Options& options) {
  // It also makes OpenMP, on which our kernels run, agree with ATen.
  at::set_num_threads(options.threads.value_or(at::get_num_threads()));
  if (options.name == "cpu") return OpenCpu(options);
  if (options.name == "emulated") return OpenEmulated(options);
  if (options.name != "auto") return OpenCuda(ParseCudaIndex(options.name), options);
  std::unique_ptr<Device> gpu = OpenCuda(std::nullopt, options);
  return gpu ? std::move(gpu) : OpenCpu(options);
}

bool ShowsGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored);
}

double Device::MeasureMemoryRate() const {
  constexpr int64_t kBytes = 128 * kMiB;  // More than a cache holds.
  const at::Tensor block = at::ones({kBytes / 4}, at::device(id()).dtype(at::kFloat));
  return RateOf(kBytes, [&] { block.sum().item<float>(); });
}

std::optional<double> Device::MeasureUploadRate() const {
  constexpr int kTiles = 16;
  if (link() == nullptr) return std::nullopt;
  const std::shared_ptr<std::byte> from = link()->AllocatePinned(kTileBytes);
  const std::shared_ptr<std::byte> to = link()->AllocateOnDevice(kTileBytes);
  std::memset(from.get(), 1, kTileBytes);
  return RateOf(kTiles * kTileBytes, [&] {
    for (int i = 0; i < kTiles; ++i) link()->Upload({from.get(), kTileBytes}, to.get(), nullptr);
    link()->Drain();
  });
}

}  // namespace shardd::infer
