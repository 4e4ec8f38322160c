// Whether an AirLLM split is all of one model.
#pragma once

#include "shardd/checkpoint/checkpoint.h"
#include "shardd/checkpoint/model_config.h"

namespace shardd {

// Fails unless the split has each tensor of the model and no others, as far as the config and the
// `original` checkpoint's index or header can tell. Warns of what AirLLM leaves out of any split.
void CheckSplit(const ModelConfig& config, const Source& original, Checkpoint& split);

}  // namespace shardd
