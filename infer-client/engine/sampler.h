#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "infer-client/engine/settings.h"

namespace shardd::infer {

// Chooses the token that follows `sequence`, on the device that has the logits. Its noise depends
// only on the seed and on the length of the sequence. It may change `logits`.
Token Sample(const at::Tensor& logits, std::span<const Token> sequence, const Sampling& sampling);

}  // namespace shardd::infer
