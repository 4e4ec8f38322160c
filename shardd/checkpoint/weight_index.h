#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardd/checkpoint/source.h"

namespace shardd {

// Four times as many as the largest model has.
inline constexpr size_t kMostTensors = 2'000'000;

void CheckTensorCount(size_t count);

// The file, such as model.safetensors.index.json, that says which file holds each tensor.
struct WeightIndex {
  static WeightIndex Read(const Source& source, const std::string& name);

  std::string name;
  // As the index spells them. Open only those that the source lists, so that none leads outside.
  std::vector<std::string> files;
  // Positions in `files`.
  std::unordered_map<std::string, size_t> file_of_tensor;
};

}  // namespace shardd
