#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "infer-client/ops/kernels.h"
#include "infer-client/ops/parameters.h"

namespace shardd::infer {

// What one attention block remembers of one sequence.
class KvCache {
 public:
  // Has room for a sequence of `length`.
  KvCache(const Heads& heads, int64_t length, const at::TensorOptions& options);

  // Remembers the next chunk of the sequence, whose keys and values are [tokens, heads × size].
  Seen Append(const at::Tensor& keys, const at::Tensor& values);

 private:
  Heads heads_;
  at::Tensor keys_;  // [key heads, positions, size]
  at::Tensor values_;
  int64_t filled_ = 0;
};

}  // namespace shardd::infer
