#include "infer-client/model/families/families.h"

namespace shardd::infer {
namespace {

// Windows are off unless asked for, and then only in the later layers.
Decoder Qwen(Config& config) {
  return {.default_positions = 32'768,
          .default_key_heads = 32,
          .windows = ReadWindows(config, config.Flag("use_sliding_window", false),
                                 config.Index("max_window_layers", 28))};
}

}  // namespace

// Qwen 1.5, 2 and 2.5: Llama with biases on the queries, keys and values.
Architecture DescribeQwen2(Config& config, Inventory& inventory) {
  config.Value("attention_bias");  // Some configs have it, either way, and it means nothing.
  Decoder decoder = Qwen(config);
  decoder.query_key_value_bias = true;
  return DescribeDecoder(decoder, config, inventory);
}

// Llama with a norm on each head of the queries and keys.
Architecture DescribeQwen3(Config& config, Inventory& inventory) {
  Decoder decoder = Qwen(config);
  decoder.default_head_size = 128;
  decoder.query_key_value_bias = decoder.output_bias = config.Flag("attention_bias", false);
  decoder.query_key_norm = true;
  return DescribeDecoder(decoder, config, inventory);
}

}  // namespace shardd::infer
