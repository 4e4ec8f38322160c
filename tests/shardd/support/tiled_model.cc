#include "tests/shardd/support/tiled_model.h"

#include <algorithm>
#include <cstring>
#include <latch>
#include <numeric>

#include "shardd/base/parallel.h"
#include "tests/shardd/support/assertions.h"

namespace shardd {

TiledModel::TiledModel(const Store& store, const std::string& name, uint64_t seed, int layers)
    : store_(store),
      weights_(RandomWeights(seed, layers, kMiB + 70'001)),
      model_(AddModel(store, name, weights_)) {
  for (uint32_t index = 0; const Tensor& tensor : model_->manifest().tensors) {
    for (uint64_t offset = 0; offset < tensor.size; offset += kLargestTile) {
      tiles_.push_back({index, offset, std::min(kLargestTile, tensor.size - offset)});
    }
    ++index;
  }
}

bool TiledModel::Holds(const Range& range, std::span<const std::byte> bytes) const {
  const std::string& tensor = weights_.at(model_->manifest().tensors.at(range.tensor).name);
  return bytes.size() == range.length &&
         std::memcmp(bytes.data(), &tensor.at(range.offset), range.length) == 0;
}

std::unique_ptr<TileStream> TiledModel::Stream(std::unique_ptr<Channel> channel,
                                               size_t resident_every) const {
  std::vector<TileStream::Tile> tiles(tiles_.size());
  for (size_t i = 0; i < tiles.size(); ++i) {
    tiles[i] = {.range = tiles_[i], .resident = resident_every > 0 && i % resident_every == 0};
  }
  return std::make_unique<TileStream>(std::move(channel), std::move(tiles));
}

testing::AssertionResult TiledModel::Scan(TileStream& stream, int passes) const {
  std::vector<size_t> order(tiles_.size());
  std::ranges::iota(order, 0);
  for (int pass = 0; pass < passes; ++pass) stream.Schedule(order);
  for (int pass = 0; pass < passes; ++pass) {
    for (const size_t tile : order) {
      if (!Holds(tiles_[tile], stream.Next()->bytes)) {
        return testing::AssertionFailure() << "tile " << tile << " is wrong in pass " << pass;
      }
    }
  }
  return testing::AssertionSuccess();
}

int TiledModel::ScanInACrowd(const std::function<std::unique_ptr<Channel>()>& open) const {
  constexpr int kClients = 8;
  std::latch all_have_asked(kClients);
  std::atomic<int> finished = 0;
  ForEachInParallel(kClients, kClients, [&](size_t client) {
    std::unique_ptr<Channel> channel;
    const auto refused = FailsWith(ErrorCode::kExhausted, "no room", [&] { channel = open(); });
    all_have_asked.arrive_and_wait();
    if (refused) return;
    ASSERT_NE(channel, nullptr) << refused.message();
    EXPECT_TRUE(Scan(*Stream(std::move(channel), client % 4), /*passes=*/2));
    ++finished;
  });
  return finished;
}

Range TiledModel::FlipAByte() const {
  const Tensor& last = model_->manifest().tensors.back();
  FlipByte(store_.PathOf(last.object), last.offset + last.size - 1);
  return tiles_.back();
}

Range TiledModel::Truncate() const {
  const Tensor& last = model_->manifest().tensors.back();
  resize_file(store_.PathOf(last.object), last.offset + last.size - 1);
  return tiles_.back();
}

Lease FetchNow(Channel& channel, const Fetch& fetch) {
  channel.Request({&fetch, 1});
  return channel.Await(fetch.id);
}

}  // namespace shardd
