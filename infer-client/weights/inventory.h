// The tensors that a model's description asks for, checked against those that it has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardd/format/manifest.h"
#include "shardd/format/protocol.h"

namespace shardd::infer {

enum class FloatType : uint8_t { kBfloat16, kFloat16, kFloat32 };

constexpr uint64_t BytesOf(FloatType type) { return type == FloatType::kFloat32 ? 4 : 2; }

// Consecutive rows of one tensor.
struct Rows {
  uint64_t row_bytes() const { return columns * BytesOf(type); }
  Range range() const {
    return {.tensor = tensor, .offset = first * row_bytes(), .length = count * row_bytes()};
  }

  uint32_t tensor = 0;
  FloatType type = FloatType::kFloat32;
  int64_t first = 0;
  int64_t count = 0;
  int64_t columns = 0;
};

// Streamed as the inventory's tiles from `first_tile` up to `end_tile`.
struct Matrix {
  std::string name;
  int64_t rows = 0;
  size_t first_tile = 0;
  size_t end_tile = 0;
};

// A norm's weight or a bias. These are small, so all of them stay on the device.
struct Vector {
  size_t index = 0;
};

// Each request fails, naming the tensor, if it is missing or has another shape or no float type.
class Inventory {
 public:
  explicit Inventory(const Manifest& manifest);

  bool Has(const std::string& name) const { return entries_.contains(name); }

  // Matrices must be added in the order in which a pass uses them.
  Matrix AddMatrix(const std::string& name, int64_t rows, int64_t columns);
  Vector AddVector(const std::string& name, int64_t size);
  // A table, such as an embedding, from which single rows are read.
  Rows AddTable(const std::string& name, int64_t rows, int64_t columns);

  // A tensor that nothing asked for means that the description is not this model's.
  void CheckAllUsed() const;

  const std::vector<Rows>& tiles() const { return tiles_; }
  const std::vector<Rows>& vectors() const { return vectors_; }

 private:
  struct Entry {
    uint32_t tensor = 0;
    std::string dtype;
    Shape shape;
    bool used = false;
  };

  Rows Claim(const std::string& name, const Shape& shape);

  std::unordered_map<std::string, Entry> entries_;
  std::vector<Rows> tiles_;
  std::vector<Rows> vectors_;
};

}  // namespace shardd::infer
