#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "infer-client/ops/kernels.h"
#include "infer-client/ops/simd/simd.h"
#include "shardd/base/arena.h"

namespace shardd::infer {
namespace {

FloatType FloatTypeOf(const at::Tensor& tensor) {
  if (tensor.scalar_type() == at::kFloat) return FloatType::kFloat32;
  return tensor.scalar_type() == at::kHalf ? FloatType::kFloat16 : FloatType::kBfloat16;
}

simd::Grid<float> GridOf(const at::Tensor& tensor) {
  return {tensor.mutable_data_ptr<float>(), tensor.size(0), tensor.size(1), tensor.stride(0)};
}

const float* FloatsOf(const at::Tensor& tensor) { return tensor.const_data_ptr<float>(); }

simd::Grid<const float> RunsOf(const at::Tensor& tensor, int64_t length) {
  return {FloatsOf(tensor), tensor.numel() / length, length, length};
}

class CpuKernels : public Kernels {
 public:
  explicit CpuKernels(bool may_round) : pairs_(may_round && simd::CanMultiplyPairs()) {}

  at::ScalarType type() const override { return at::kFloat; }

  // malloc would hand large blocks back to the kernel, and fault them in again for each layer.
  at::Tensor Empty(int64_t tokens, int64_t width, at::ScalarType type) override {
    constexpr uint64_t kLarge = 64 * kKiB;
    const uint64_t size = tokens * width * at::elementSize(type);
    if (size < kLarge) return at::empty({tokens, width}, type);
    const Arena::Buffer buffer = arena_.Allocate(size, Arena::Pool::kStreamed);
    return at::from_blob(buffer->Populated().data(), {tokens, width}, [buffer](void*) {}, type);
  }

  at::Tensor Prepare(const at::Tensor& input, at::ScalarType weights) override {
    const int64_t tokens = input.size(0);
    if (tokens <= simd::kFewRows) return input;
    at::Tensor words = input;
    if (pairs_ && weights == at::kBFloat16 && input.size(1) % 2 == 0) {
      words = Empty(tokens, input.size(1), at::kBFloat16).copy_(input).view(at::kFloat);
    }
    at::Tensor packed = Empty(RoundUp(tokens, simd::kPackedRows), words.size(1), at::kFloat);
    simd::Pack(RunsOf(words, words.size(1)), packed.mutable_data_ptr<float>());
    return packed;
  }

  void Multiply(const at::Tensor& prepared, const at::Tensor& tile, const at::Tensor& out,
                bool add) override {
    const simd::Product product{.input = FloatsOf(prepared),
                                .weights = tile.const_data_ptr(),
                                .type = FloatTypeOf(tile),
                                .depth = prepared.size(1),
                                .out = GridOf(out),
                                .add = add};
    if (out.size(0) <= simd::kFewRows) {
      simd::MultiplyFew(product);
    } else if (prepared.size(1) < tile.size(1)) {
      simd::MultiplyManyPairs(product);
    } else {
      simd::MultiplyMany(product);
    }
  }

  at::Tensor RmsNorm(const at::Tensor& input, const at::Tensor& weight, double epsilon) override {
    at::Tensor out = Empty(input.size(0), input.size(1), at::kFloat);
    simd::RmsNorm(RunsOf(input, weight.numel()), FloatsOf(weight), static_cast<float>(epsilon),
                  out.mutable_data_ptr<float>());
    return out;
  }

  void Gate(const at::Tensor& gate, const at::Tensor& up) override {
    simd::Gate(GridOf(gate), FloatsOf(up));
  }

  void Rotate(const at::Tensor& heads, const Angles& angles) override {
    simd::Rotate(GridOf(heads), angles.cosines.size(1), FloatsOf(angles.cosines),
                 FloatsOf(angles.sines));
  }

  void Attend(const at::Tensor& queries, const Seen& seen) override {
    simd::Attend({.queries = GridOf(queries),
                  .keys = FloatsOf(seen.keys),
                  .values = FloatsOf(seen.values),
                  .key_heads = seen.keys.size(0),
                  .head_stride = seen.keys.stride(0),
                  .head_size = seen.keys.size(2),
                  .positions = seen.keys.size(1),
                  .window = seen.window});
  }

 private:
  bool pairs_;
  Arena arena_;
};

}  // namespace

std::unique_ptr<Kernels> MakeCpuKernels(bool may_round) {
  return std::make_unique<CpuKernels>(may_round);
}

}  // namespace shardd::infer
