// The shape that Llama set and that most families share: in each layer, attention and a gated MLP.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "infer-client/model/architecture.h"
#include "infer-client/model/config.h"

namespace shardd::infer {

// The window of a layer's attention, if it has one.
using Windows = std::function<std::optional<int64_t>(int64_t layer)>;

// Where a family departs from the plainest decoder.
struct Decoder {
  // For the keys that a config leaves out.
  int64_t default_positions = 0;
  std::optional<int64_t> default_key_heads;
  std::optional<int64_t> default_head_size;

  bool query_key_value_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool query_key_norm = false;
  Windows windows = [](int64_t /*layer*/) { return std::nullopt; };
};

Architecture DescribeDecoder(const Decoder& decoder, Config& config, Inventory& inventory);

// `sliding_window`, if `enabled`, in the layers that `layer_types` marks or else in those from
// `first_sliding_layer` on.
Windows ReadWindows(Config& config, bool enabled, int64_t first_sliding_layer);

}  // namespace shardd::infer
