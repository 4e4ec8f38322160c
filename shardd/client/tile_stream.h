#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "shardd/base/arena.h"
#include "shardd/client/channel.h"

namespace shardd {

// Delivers a model's tiles in the order that an engine will use them. Resident tiles are fetched
// once and kept. The others pass through the prefetch ring, which runs as far ahead of the engine
// as the channel's window allows. For one thread at a time. Its leases must not outlive it.
class TileStream {
 public:
  struct Tile {
    Range range;
    bool resident = false;
  };

  // The part of the window that the ring leaves to Copy.
  static constexpr uint64_t kCopyWindow = 2 * kMiB;

  TileStream(std::unique_ptr<Channel> channel, std::vector<Tile> tiles);

  // Appends tiles, by their indices, to those that Next will deliver.
  void Schedule(std::span<const size_t> tiles);

  // Blocks until the next scheduled tile is there. Its room in the ring is free again when the
  // caller lets go of it. Fails, rather than hang, if the caller holds too much for it to fit.
  Lease Next();
  // Whether the ring has room for the next scheduled tile.
  bool NextFits();

  // Copies ranges, such as the rows of an embedding, end to end into `into`. They overtake the
  // ring.
  void Copy(std::span<const Range> ranges, std::span<std::byte> into);

  uint64_t bytes_fetched() const { return bytes_fetched_; }

 private:
  struct Scheduled {
    size_t tile = 0;
    uint64_t fetch = 0;  // Zero until it is requested, and if it needs no request.
  };

  void Prefetch();
  Fetch MakeFetch(const Range& range, bool keep);
  Lease Keep(Lease lease);

  std::unique_ptr<Channel> channel_;
  std::vector<Tile> tiles_;
  std::atomic<uint64_t> ring_filled_ = 0;
  Arena copies_;
  std::vector<Lease> resident_;
  std::vector<bool> ever_requested_;
  std::deque<Scheduled> schedule_;
  size_t prefetched_ = 0;  // How many at the front of the schedule need no further request.
  uint64_t last_fetch_ = 0;
  uint64_t bytes_fetched_ = 0;
};

}  // namespace shardd
