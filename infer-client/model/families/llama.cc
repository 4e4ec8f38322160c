#include "infer-client/model/families/families.h"

namespace shardd::infer {

// Llama 2 and 3, and those that borrow their shape, such as SmolLM.
Architecture DescribeLlama(Config& config, Inventory& inventory) {
  const bool attention_bias = config.Flag("attention_bias", false);
  return DescribeDecoder({.default_positions = 2048,
                          .query_key_value_bias = attention_bias,
                          .output_bias = attention_bias,
                          .mlp_bias = config.Flag("mlp_bias", false)},
                         config, inventory);
}

}  // namespace shardd::infer
