#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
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

  at::Tensor Prepare(const at::Tensor& input, at::ScalarType /*weights*/) override { return input; }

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

  // Each key head is a batch of its own, whose query heads all point at the same keys. That suits
  // every fused kernel, and copies nothing.
  void Attend(const at::Tensor& queries, const Seen& seen) override {
    const int64_t tokens = queries.size(0);
    const int64_t positions = seen.keys.size(1);
    const at::Tensor heads = queries.view({tokens, seen.keys.size(0), -1, seen.keys.size(2)});
    // For one token a group's heads stand in for tokens, so that the keys are read once.
    const at::Tensor batch = tokens == 1 ? heads.transpose(0, 1) : heads.permute({1, 2, 0, 3});
    const auto shared = [&](const at::Tensor& cache) {
      return cache.unsqueeze(1).expand({-1, batch.size(1), -1, -1});
    };
    const bool is_triangle = tokens > 1 && tokens == positions && tokens <= seen.window;
    std::optional<at::Tensor> mask;
    if (tokens > 1 && !is_triangle) {
      mask = at::ones({tokens, positions}, at::device(device_).dtype(at::kBool))
                 .tril_(positions - tokens)
                 .triu_(positions - tokens - seen.window + 1);
    }
    batch.copy_(at::scaled_dot_product_attention(batch, shared(seen.keys), shared(seen.values),
                                                 mask, 0, is_triangle));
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
