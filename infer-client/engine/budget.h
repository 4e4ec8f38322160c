#pragma once

#include <cstdint>
#include <optional>

#include "infer-client/model/demand.h"
#include "infer-client/model/network.h"
#include "infer-client/ops/device.h"

namespace shardd::infer {

// A job, fitted to a model's context and to a device's memory.
struct Budget {
  // Without `memory` it takes what is free. Fails if the prompt is longer than the context, and
  // otherwise cuts the new tokens down to what the context has room for.
  Budget(const Network& network, const Device& device, Job wanted, std::optional<uint64_t> memory);

  Job job;
  Demand demand;
  Plan plan;
};

}  // namespace shardd::infer
