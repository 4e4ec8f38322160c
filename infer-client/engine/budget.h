#pragma once

#include <cstdint>
#include <optional>

#include "infer-client/engine/model.h"
#include "infer-client/model/demand.h"
#include "infer-client/ops/device.h"

namespace shardd::infer {

// Each that is not given is most of what is free.
struct Limits {
  std::optional<uint64_t> memory;
  std::optional<uint64_t> host_memory;
};

// A job, fitted to a model's context and to the memory of a device and its host.
struct Budget {
  // Fails if the prompt is longer than the context, and otherwise cuts the new tokens down to what
  // the context has room for. The limits may be those of another machine.
  Budget(const Model& model, const Device& device, Job wanted, const Limits& limits);

  // Fails, with the limits that would work, if this machine lacks the memory now.
  void CheckAvailable(const Model& model, const Device& device) const;

  uint64_t planned_bytes() const {
    return plan.resident_bytes + plan.ring_bytes() + plan.activation_bytes + demand.kv_cache;
  }

  Job job;
  Demand demand;
  Plan plan;
  HostPlan host;                   // Empty for the CPU.
  uint64_t least_host_memory = 0;  // With the programs themselves.
};

}  // namespace shardd::infer
