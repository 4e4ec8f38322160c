#include "infer-client/ops/devices.h"
#include "infer-client/ops/kernels.h"
#include "infer-client/weights/upload_feed.h"
#include "infer-client/weights/weights.h"

namespace shardd::infer {

// cuBLAS's workspace, a tile widened to fp32, and what ATen's allocator loses to rounding.
uint64_t Accelerator::WorkspaceBytes() const { return 96 * kMiB; }

// bf16 has fp32's range, so fp16 cannot stand in for it.
FloatType Accelerator::ComputeType(FloatType weights) const {
  const bool widen = options_.fp32 || (weights == FloatType::kBfloat16 && !has_bfloat16_);
  return widen ? FloatType::kFloat32 : weights;
}

std::unique_ptr<Kernels> Accelerator::MakeKernels(FloatType weights) const {
  return MakeAtenKernels(id(), ScalarTypeOf(ComputeType(weights)));
}

std::unique_ptr<TileFeed> Accelerator::OpenFeed(const ChannelOpener& open,
                                                std::span<const Rows> tiles, const Plan& plan,
                                                const HostPlan& host) const {
  return OpenUploadFeed(open, tiles, plan, host, *link_, options_.route);
}

}  // namespace shardd::infer
