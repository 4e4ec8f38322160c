// What a config.json says about a model's tensors, for telling whether the two belong together.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "shardd/format/manifest.h"

namespace shardd {

// It claims only what is certain. Of an architecture that it does not know, that is little.
class ModelConfig {
 public:
  // Without a config.json it says nothing. `origin` says where the files are from.
  ModelConfig(const std::map<std::string, std::string>& small_files, const std::string& origin);

  // For messages: "the config.json of <origin>".
  const std::string& name() const { return name_; }

  // A whole number or a boolean, from the language model's part of the config.
  std::optional<int64_t> Number(std::string_view key) const;
  // How many layers after the last may predict further tokens.
  int64_t PredictionLayers() const;
  std::optional<int64_t> ExpertCount() const;

  // Whether its attention and its norms have Llama's names and shapes.
  bool IsLlamaLike() const;
  bool HasIdenticalLayers() const;
  // Whether the embedding is the head too.
  std::optional<bool> IsTied() const;
  bool is_quantized() const { return is_quantized_; }

  // Fails if a tensor's shape contradicts the config. `tensors` may be from a compressed split.
  void CheckShapes(std::span<const Tensor> tensors) const;

 private:
  // By the end of a tensor's name. An extent of 0 is not known.
  std::map<std::string_view, Shape> KnownShapes() const;

  std::string name_;
  std::string type_;
  std::map<std::string, int64_t, std::less<>> numbers_;
  bool is_quantized_ = false;
  bool has_remote_code_ = false;
};

}  // namespace shardd
