// A compressed object. Each tensor is cut into frames that can be read alone, and its offset leads
// to a table of where they are. docs/store-format.md gives the layout.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shardd/checkpoint/checkpoint.h"
#include "shardd/store/model.h"

namespace shardd {

// Of raw bytes. A tensor's last frame may be short.
inline constexpr uint64_t kFrameBytes = 256 * kKiB;

// Gives each tensor the offset of its table. The tables come first, so where they are does not
// depend on how well anything compresses. Returns where they end.
uint64_t LayOutFrameTables(std::span<TensorEntry> tensors);

// Makes a compressed object from the bytes of its tensors, in order.
class FrameWriter {
 public:
  using Sink = std::function<void(uint64_t offset, std::span<const std::byte> bytes)>;

  FrameWriter(std::vector<TensorEntry> tensors, Sink sink);

  // A piece lies within one tensor.
  void Add(std::span<const std::byte> piece);
  // Returns the object's size.
  uint64_t Finish();

 private:
  void EndFinishedTensors();

  std::vector<TensorEntry> tensors_;
  Sink sink_;
  uint64_t end_;
  std::vector<uint64_t> tables_;
  size_t tensor_ = 0;
  uint64_t done_ = 0;  // Of that tensor's bytes, those that are in frames.
  std::vector<std::byte> waiting_;
  std::string frame_;
};

// Fills `into` with a tensor's bytes from `offset` on, reading only the frames that hold them.
void ReadFrames(const File& file, const TensorEntry& tensor, uint64_t offset,
                std::span<std::byte> into, const PageReader& read);

// These two are for an object of either form.
void ReadFromObject(const File& file, const Object& object, const TensorEntry& tensor,
                    const PieceListener& listener);
bool HasItsSize(const File& file, const Object& object);

}  // namespace shardd
