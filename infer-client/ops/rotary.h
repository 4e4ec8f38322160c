#pragma once

#include <cstdint>

#include "infer-client/ops/kernels.h"
#include "infer-client/ops/parameters.h"

namespace shardd::infer {

// The angles of `count` positions from `first` on. Some scalings depend on the `length` that the
// sequence has once the whole prompt, or the new token, is in.
Angles RotaryAngles(const Rope& rope, int64_t first, int64_t count, int64_t length,
                    at::Device device);

}  // namespace shardd::infer
