#pragma once

#include <cstdint>

#include "infer-client/model/config.h"
#include "infer-client/ops/parameters.h"

namespace shardd::infer {

// Reads the rotary embedding from `rope_parameters`, or from the older `rope_scaling` and
// `rope_theta`. `positions` is the config's max_position_embeddings.
Rope ReadRope(Config& config, int64_t head_size, int64_t positions);

}  // namespace shardd::infer
