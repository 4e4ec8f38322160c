#include "infer-client/weights/inventory.h"

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/format/tiles.h"

namespace shardd::infer {
namespace {

FloatType ParseFloatType(const std::string& dtype, const std::string& tensor) {
  if (dtype == "BF16") return FloatType::kBfloat16;
  if (dtype == "F16") return FloatType::kFloat16;
  if (dtype == "F32") return FloatType::kFloat32;
  Fail(ErrorCode::kUnsupported, "tensor {} is {}, and only BF16, F16 and F32 weights can be run",
       tensor, dtype);
}

}  // namespace

Inventory::Inventory(const Manifest& manifest) {
  for (uint32_t index = 0; index < manifest.tensors.size(); ++index) {
    const Tensor& tensor = manifest.tensors[index];
    // Old checkpoints saved this buffer, which follows from the config.
    if (tensor.name.ends_with("rotary_emb.inv_freq")) continue;
    entries_[tensor.name] = {.tensor = index, .dtype = tensor.dtype, .shape = tensor.shape};
  }
}

Matrix Inventory::AddMatrix(const std::string& name, int64_t rows, int64_t columns) {
  Rows tile = Claim(name, {rows, columns});
  const size_t first_tile = tiles_.size();
  const auto step = static_cast<int64_t>(RowsPerTile(rows, tile.row_bytes()));
  for (; tile.first < rows; tile.first += step) {
    tile.count = std::min(step, rows - tile.first);
    tiles_.push_back(tile);
  }
  return {.name = name, .rows = rows, .first_tile = first_tile, .end_tile = tiles_.size()};
}

Vector Inventory::AddVector(const std::string& name, int64_t size) {
  vectors_.push_back(Claim(name, {size}));
  return {.index = vectors_.size() - 1};
}

Rows Inventory::AddTable(const std::string& name, int64_t rows, int64_t columns) {
  return Claim(name, {rows, columns});
}

void Inventory::CheckAllUsed() const {
  std::vector<std::string> unused;
  for (const auto& [name, entry] : entries_) {
    if (!entry.used) unused.push_back(name);
  }
  if (unused.empty()) return;
  Fail(ErrorCode::kInvalid,
       "config.json has no use for tensor {}{}: the two do not belong together",
       std::ranges::min(unused),
       unused.size() > 1 ? std::format(" and {} more", unused.size() - 1) : "");
}

Rows Inventory::Claim(const std::string& name, const Shape& shape) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) Fail(ErrorCode::kNotFound, "tensor {} is missing", name);
  Entry& entry = found->second;
  const FloatType type = ParseFloatType(entry.dtype, name);
  if (entry.shape != shape) {
    Fail(ErrorCode::kInvalid, "tensor {} has shape {}, but config.json implies {}", name,
         FormatShape(entry.shape), FormatShape(shape));
  }
  entry.used = true;
  return {.tensor = entry.tensor,
          .type = type,
          .count = shape.size() == 1 ? 1 : shape.front(),
          .columns = shape.back()};
}

}  // namespace shardd::infer
