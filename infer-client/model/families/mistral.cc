#include "infer-client/model/families/families.h"

namespace shardd::infer {

// Llama with no biases, and a sliding window unless the config sets it to null.
Architecture DescribeMistral(Config& config, Inventory& inventory) {
  return DescribeDecoder(
      {.default_positions = 131'072,
       .default_key_heads = 8,
       .windows = ReadWindows(config, /*enabled=*/true, /*first_sliding_layer=*/0)},
      config, inventory);
}

}  // namespace shardd::infer
