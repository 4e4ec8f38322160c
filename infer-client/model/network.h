#pragma once

#include <string>
#include <string_view>

#include "infer-client/model/architecture.h"
#include "shardd/format/manifest.h"

namespace shardd::infer {

// A checkpoint, understood: every tensor has its place, and every setting is honoured.
struct Network {
  // Fails, naming the key or the tensor, on anything that it could not compute as intended.
  Network(const Manifest& manifest, std::string_view config_json);

  // The type of the blocks' matrices.
  FloatType weight_type() const { return inventory.tiles().front().type; }

  std::string family;
  Inventory inventory;
  Architecture architecture;
};

}  // namespace shardd::infer
