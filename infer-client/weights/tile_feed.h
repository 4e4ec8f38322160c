#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "infer-client/weights/inventory.h"
#include "infer-client/weights/plan.h"
#include "shardd/client/tile_stream.h"

namespace shardd::infer {

// Brings tiles to the compute device in the order scheduled. For one thread.
class TileFeed {
 public:
  // An address on the device. Work that was queued there before the last copy of the pointer goes
  // sees the tile's bytes. It must not outlive its feed.
  using Tile = std::shared_ptr<const std::byte>;

  virtual ~TileFeed() = default;

  virtual void Schedule(std::span<const size_t> tiles) = 0;
  virtual Tile Next() = 0;

  // What it draws from, for the small reads that are not tiles.
  virtual TileStream& stream() = 0;
  virtual uint64_t bytes_uploaded() const = 0;
};

using ChannelOpener = std::function<std::unique_ptr<Channel>(WindowRequest)>;

// A stream whose window holds at least `least_slots` of the largest tile, and if it can `slots`.
std::unique_ptr<TileStream> OpenStream(const ChannelOpener& open, std::span<const Rows> tiles,
                                       const std::vector<bool>& resident, size_t least_slots,
                                       size_t slots);

// For the CPU, which multiplies straight from the daemon's memory.
std::unique_ptr<TileFeed> OpenHostFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                       const Plan& plan);

}  // namespace shardd::infer
