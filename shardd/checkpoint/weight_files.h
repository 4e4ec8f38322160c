// Which of a folder's files are the model's weights.
#pragma once

#include <string>
#include <vector>

#include "shardd/checkpoint/source.h"
#include "shardd/checkpoint/weight_index.h"

namespace shardd {

struct WeightFiles {
  // Prefers what transformers prefers. It reads no file but an index.
  static WeightFiles Find(const Source& source);

  // Its files are the weights, and all are there. Without an index file, it has only `files`.
  WeightIndex index;
  bool is_torch = false;
  bool is_airllm_split = false;
  std::vector<std::string> companions;
};

}  // namespace shardd
