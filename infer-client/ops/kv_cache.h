#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "infer-client/ops/parameters.h"

namespace shardd::infer {

// What one attention block remembers of one sequence.
class KvCache {
 public:
  // Has room for a sequence of `length`.
  KvCache(const Heads& heads, int64_t length, const at::TensorOptions& options);

  // Remembers the next chunk of the sequence, and gives what each of its queries draws from the
  // tokens that it sees. All are [tokens, heads × size].
  at::Tensor Attend(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values);

 private:
  void Append(const at::Tensor& keys, const at::Tensor& values);
  at::Tensor Mask(int64_t tokens, int64_t seen) const;

  Heads heads_;
  at::Tensor keys_;  // [key heads, positions, size]
  at::Tensor values_;
  int64_t filled_ = 0;
};

}  // namespace shardd::infer
