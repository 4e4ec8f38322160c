#include "shardd/checkpoint/weight_index.h"

#include <map>

#include "shardd/base/error.h"
#include "shardd/base/json_walk.h"
#include "shardd/checkpoint/small_files.h"
#include "shardd/format/safetensors.h"

namespace shardd {
namespace {

[[noreturn]] void FailWithoutMap(const std::string& name) {
  Fail(ErrorCode::kInvalid, "{} has no weight_map from tensors to files", name);
}

}  // namespace

void CheckTensorCount(size_t count) {
  if (count > kMostTensors) Fail(ErrorCode::kExhausted, "it has over {} tensors", kMostTensors);
}

WeightIndex WeightIndex::Read(const Source& source, const std::string& name) {
  constexpr size_t kUsualLineBytes = 100;
  const std::string text = ReadWholeFile(source, name);
  WeightIndex index{.name = name};
  index.file_of_tensor.reserve(text.size() / kUsualLineBytes);
  std::map<std::string, size_t, std::less<>> positions;
  bool in_map = false;
  WalkJsonObject(text, name, [&](const JsonValue& value) {
    if (value.depth == 1) {
      in_map = value.key == "weight_map" && value.kind == JsonValue::Kind::kObject;
      return;
    }
    if (!in_map) return;
    if (value.kind != JsonValue::Kind::kText) FailWithoutMap(name);
    const std::string_view file = value.text.substr(value.text.starts_with("./") ? 2 : 0);
    auto position = positions.find(file);
    if (position == positions.end()) {
      position = positions.emplace(file, index.files.size()).first;
      index.files.emplace_back(file);
    }
    CheckTensorName(value.key);
    if (index.file_of_tensor.emplace(value.key, position->second).first->second !=
        position->second) {
      Fail(ErrorCode::kInvalid, "{} puts tensor {} in two files", name, value.key);
    }
    CheckTensorCount(index.file_of_tensor.size());
  });
  if (index.files.empty()) FailWithoutMap(name);
  return index;
}

}  // namespace shardd
