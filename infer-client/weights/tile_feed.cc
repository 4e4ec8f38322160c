#include "infer-client/weights/tile_feed.h"

#include <algorithm>

namespace shardd::infer {
namespace {

class HostFeed : public TileFeed {
 public:
  explicit HostFeed(std::unique_ptr<TileStream> stream) : stream_(std::move(stream)) {}

  void Schedule(std::span<const size_t> tiles) override { stream_->Schedule(tiles); }

  Tile Next() override {
    const Lease lease = stream_->Next();
    return {lease, lease->bytes.data()};
  }

  TileStream& stream() override { return *stream_; }
  uint64_t bytes_uploaded() const override { return 0; }

 private:
  std::unique_ptr<TileStream> stream_;
};

}  // namespace

std::unique_ptr<TileStream> OpenStream(const ChannelOpener& open, std::span<const Rows> tiles,
                                       const std::vector<bool>& resident, size_t least_slots,
                                       size_t slots) {
  std::vector<TileStream::Tile> ranges;
  uint64_t slot = 0;
  for (size_t tile = 0; tile < tiles.size(); ++tile) {
    ranges.push_back({.range = tiles[tile].range(), .resident = resident[tile]});
    slot = std::max(slot, LeaseCost(ranges.back().range.length));
  }
  return std::make_unique<TileStream>(open({.least = (least_slots * slot) + TileStream::kCopyWindow,
                                            .wanted = (slots * slot) + TileStream::kCopyWindow}),
                                      std::move(ranges));
}

std::unique_ptr<TileFeed> OpenHostFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                       const Plan& plan) {
  // Resident tiles arrive in the place where they stay, so a window for them alone is free.
  constexpr size_t kLoadingSlots = 16;
  return std::make_unique<HostFeed>(
      plan.ring_slots == 0
          ? OpenStream(open, tiles, plan.resident, 1, kLoadingSlots)
          : OpenStream(open, tiles, plan.resident, plan.least_ring_slots, plan.ring_slots));
}

}  // namespace shardd::infer
