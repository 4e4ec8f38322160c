#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

namespace shardd::infer {

// The rotary embedding's angles for the tokens of one chunk: [tokens, head size / 2], in fp32.
struct Angles {
  at::Tensor cosines;
  at::Tensor sines;
};

// The part of a KV cache that a chunk's tokens see. They are its last positions.
struct Seen {
  at::Tensor keys;  // [key heads, positions, head size]. Each head is contiguous.
  at::Tensor values;
  int64_t window = 0;  // How many positions each token sees, its own included.
};

// The arithmetic of one kind of device, on one chunk of tokens at a time. Tensors are
// [tokens, width] and contiguous, except where a product writes some columns of its output.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // The type of the activations inside a block, and of the KV cache. Between blocks it is fp32.
  virtual at::ScalarType type() const = 0;
  virtual at::Tensor Empty(int64_t tokens, int64_t width, at::ScalarType type) = 0;

  // Puts an input in the form that Multiply takes, once for all the tiles of a matrix.
  virtual at::Tensor Prepare(const at::Tensor& input, at::ScalarType weights) = 0;
  // out = input × tileᵀ, or with `add`, out += input × tileᵀ.
  virtual void Multiply(const at::Tensor& prepared, const at::Tensor& tile, const at::Tensor& out,
                        bool add) = 0;

  // Normalises each run of as many elements as `weight` has: a whole row, or one head.
  virtual at::Tensor RmsNorm(const at::Tensor& input, const at::Tensor& weight, double epsilon) = 0;
  // gate = silu(gate) × up.
  virtual void Gate(const at::Tensor& gate, const at::Tensor& up) = 0;
  virtual void Rotate(const at::Tensor& heads, const Angles& angles) = 0;
  // Replaces each query by what it draws from the tokens that it sees.
  virtual void Attend(const at::Tensor& queries, const Seen& seen) = 0;
};

// Highway kernels, in fp32 whatever the weights' type. With `may_round`, the input of a prompt's
// products is rounded to bf16 wherever that is faster.
std::unique_ptr<Kernels> MakeCpuKernels(bool may_round);
// ATen's operations, on any device. Products run in `type`, and norms and rotations in fp32.
std::unique_ptr<Kernels> MakeAtenKernels(at::Device device, at::ScalarType type);

}  // namespace shardd::infer
