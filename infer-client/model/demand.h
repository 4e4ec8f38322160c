#pragma once

#include <cstdint>

#include "infer-client/model/architecture.h"

namespace shardd::infer {

struct Job {
  // The last new token is never fed back.
  int64_t positions() const { return prompt_tokens + std::max<int64_t>(new_tokens - 1, 0); }

  int64_t prompt_tokens = 0;
  // With none, the job wants the logits of every position of its prompt.
  int64_t new_tokens = 0;
};

// The memory that Forward needs for a job, when it computes in `type`.
Demand DemandOf(const Architecture& model, const Inventory& inventory, const Job& job,
                FloatType type);

}  // namespace shardd::infer
