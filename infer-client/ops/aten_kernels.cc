#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>

#include "infer-client/ops/kernels.h"

namespace shardd::infer {
namespace {

class AtenKernels : public Kernels {
 public:
  AtenKernels(at::Device device, at::ScalarType type) : device_(device), type_(type) {}

  at::ScalarType type() const override { return type_; }

  at::Tensor Empty(int64_t tokens, int64_t width, at::ScalarType type) override {
    return at::empty({tokens, width}, at::device(device_).dtype(type));
  }

  at::Tensor Prepare(const at::Tensor& input) override { return input; }

  void Multiply(const at::Tensor& prepared, const at::Tensor& tile, const at::Tensor& out,
                bool add) override {
    if (!add && tile.scalar_type() == type_) {
      at::Tensor place = out;
      at::mm_out(place, prepared, tile.t());
      return;
    }
    // A tile of another type is widened, and never rounded.
    const at::ScalarType common = at::promoteTypes(type_, tile.scalar_type());
    const at::Tensor product = prepared.to(common).mm(tile.to(common).t());
    add ? out.add_(product) : out.copy_(product);
  }

  at::Tensor RmsNorm(const at::Tensor& input, const at::Tensor& weight, double epsilon) override {
    const at::Tensor runs = input.to(at::kFloat).view({-1, weight.numel()});
    return at::rms_norm(runs, weight.sizes(), weight, epsilon).to(type_).view(input.sizes());
  }

  void Gate(const at::Tensor& gate, const at::Tensor& up) override {
    at::Tensor place = gate;
    at::silu_(place).mul_(up);
  }

  void Rotate(const at::Tensor& heads, const Angles& angles) override {
    const at::Tensor halves = heads.view({heads.size(0), -1, 2, angles.cosines.size(1)});
    const at::Tensor along = halves * angles.cosines.view({heads.size(0), 1, 1, -1});
    const at::Tensor sines = angles.sines.unsqueeze(1);
    along.select(2, 0).addcmul_(halves.select(2, 1), sines, -1);
    along.select(2, 1).addcmul_(halves.select(2, 0), sines);
    halves.copy_(along);
    // An fp16 overflow anywhere else reaches the logits, where it is caught. In a query or a key it
    // could pass for a masked token, so infinity is turned into NaN here.
    if (type_ == at::kHalf) heads.add_(heads * 0);
  }

 private:
  at::Device device_;
  at::ScalarType type_;
};

}  // namespace

std::unique_ptr<Kernels> MakeAtenKernels(at::Device device, at::ScalarType type) {
  return std::make_unique<AtenKernels>(device, type);
}

}  // namespace shardd::infer
