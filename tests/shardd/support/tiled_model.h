#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shardd/client/tile_stream.h"
#include "tests/shardd/support/files.h"

namespace shardd {

// A random model in a store, cut into tiles whose bytes are known. Thread-safe.
class TiledModel {
 public:
  static constexpr uint64_t kLargestTile = 256 * kKiB;
  // Room for two tiles.
  static constexpr uint64_t kLeastWindow = TileStream::kCopyWindow + 2 * LeaseCost(kLargestTile);

  // Each layer has a little over 1 MiB.
  TiledModel(const Store& store, const std::string& name, uint64_t seed, int layers);

  const std::shared_ptr<const Model>& model() const { return model_; }
  const std::vector<Range>& tiles() const { return tiles_; }
  uint64_t bytes() const { return BytesOf(model_->manifest().tensors); }

  bool Holds(const Range& range, std::span<const std::byte> bytes) const;

  // Every `resident_every`th tile is resident. With zero, none is.
  std::unique_ptr<TileStream> Stream(std::unique_ptr<Channel> channel,
                                     size_t resident_every = 0) const;
  // Takes each tile from `stream`, `passes` times over, and compares it.
  testing::AssertionResult Scan(TileStream& stream, int passes = 1) const;

  // Eight clients open a channel at once. Each is refused for lack of room, or scans the model.
  // Returns how many did that.
  int ScanInACrowd(const std::function<std::unique_ptr<Channel>()>& open) const;

  // Both damage the object that holds the last tile, and return that tile.
  Range FlipAByte() const;
  Range Truncate() const;

 private:
  const Store& store_;
  Weights weights_;
  std::shared_ptr<const Model> model_;
  std::vector<Range> tiles_;
};

// Requests one range and waits for it.
Lease FetchNow(Channel& channel, const Fetch& fetch);

}  // namespace shardd
