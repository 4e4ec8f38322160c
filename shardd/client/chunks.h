// How bytes cross gRPC: in checked chunks, compressed where that is faster. It is for the daemon
// and this library, and not for their users.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "proto/read.pb.h"
#include "shardd/base/size.h"
#include "shardd/base/timeline.h"

namespace shardd {

inline constexpr size_t kChunkBytes = kMiB;

// With no `element_bytes` the chunk borrows `bytes`, and keeps `owner` until gRPC has sent them.
// Otherwise they are compressed as elements of that size.
void PackChunk(std::span<const std::byte> bytes, size_t element_bytes,
               std::shared_ptr<const void> owner, v1::Chunk& chunk);

// Learns whether bytes arrive sooner with compression or without, from how long each chunk takes
// to follow the one before it. That leaves out the time that the sender waits for its disk.
// Thread-safe.
class LinkMeter {
 public:
  // Until it knows better, it takes a link within the host to be fast, and any other to be slow.
  explicit LinkMeter(bool is_within_host) : starts_plain_(is_within_host) {}

  // Whether to ask for a range of this length compressed.
  bool PrefersCompression(uint64_t length);
  void Record(const v1::Chunk& chunk, double seconds);

 private:
  struct Rate {
    double bytes = 0;
    double seconds = 0;
  };

  const bool starts_plain_;
  std::mutex mutex_;
  std::array<Rate, 2> rates_;  // Without compression, and with it.
  uint64_t ranges_ = 0;
};

// Puts the chunks of one range in their place.
class ChunkSink {
 public:
  explicit ChunkSink(std::span<std::byte> place = {}) : rest_(place) {}

  // `sharers` counts the ranges that are arriving over the link at this moment.
  void Add(const v1::Chunk& chunk, std::string_view sender, LinkMeter& meter, int sharers = 1);
  bool is_full() const { return rest_.empty(); }

 private:
  std::span<std::byte> rest_;
  std::optional<Clock::time_point> last_;
};

}  // namespace shardd
