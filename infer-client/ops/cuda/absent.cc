// For a build whose libtorch has no CUDA.
#include "infer-client/ops/devices.h"
#include "shardd/base/error.h"
#include "shardd/base/log.h"

namespace shardd::infer {

std::unique_ptr<Device> OpenCuda(std::optional<int> index, const Device::Options& options) {
  constexpr std::string_view kReason =
      "this infer-client was built without CUDA, which `./pixiw run build-cuda` adds";
  if (index) Fail(ErrorCode::kUnavailable, "there is no device {}: {}", options.name, kReason);
  if (ShowsGpu()) LogWarning(std::format("the GPU stays idle: {}", kReason));
  return nullptr;
}

}  // namespace shardd::infer
