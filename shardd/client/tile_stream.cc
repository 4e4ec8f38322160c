#include "shardd/client/tile_stream.h"

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/client/own_bytes.h"
#include "shardd/client/reconnecting_channel.h"

namespace shardd {

TileStream::TileStream(std::unique_ptr<Channel> channel, std::vector<Tile> tiles)
    : channel_(std::move(channel)),
      tiles_(std::move(tiles)),
      resident_(tiles_.size()),
      ever_requested_(tiles_.size()) {}

void TileStream::Schedule(std::span<const size_t> tiles) {
  for (const size_t tile : tiles) schedule_.push_back({.tile = tile});
  Prefetch();
}

bool TileStream::NextFits() {
  Prefetch();
  return prefetched_ > 0;
}

Lease TileStream::Next() {
  if (schedule_.empty()) Fail(ErrorCode::kInternal, "no tile is scheduled");
  if (!NextFits()) {
    Fail(ErrorCode::kExhausted, "the next tile does not fit in a window of {} beside those in use",
         FormatSize(channel_->window()));
  }
  const auto [tile, fetch] = schedule_.front();
  schedule_.pop_front();
  --prefetched_;
  if (fetch == 0) return resident_[tile];

  Lease lease = channel_->Await(fetch);
  const uint64_t cost = LeaseCost(tiles_[tile].range.length);
  if (tiles_[tile].resident) {
    resident_[tile] = lease = Keep(std::move(lease));
    ring_filled_ -= cost;
    Prefetch();
    return lease;
  }
  return {lease.get(), [this, inner = lease, cost](const Leased*) mutable {
            inner.reset();
            ring_filled_ -= cost;
          }};
}

void TileStream::Copy(std::span<const Range> ranges, std::span<std::byte> into) {
  constexpr uint64_t kLargestPiece = 128 * kKiB;
  std::vector<Fetch> pieces;
  for (const Range& range : ranges) {
    for (uint64_t done = 0; done < range.length; done += kLargestPiece) {
      pieces.push_back(MakeFetch({.tensor = range.tensor,
                                  .offset = range.offset + done,
                                  .length = std::min(kLargestPiece, range.length - done)},
                                 /*keep=*/false));
    }
  }
  uint64_t filled = 0;
  auto unrequested = pieces.begin();
  for (const Fetch& piece : pieces) {
    const auto first = unrequested;
    for (; unrequested != pieces.end(); ++unrequested) {
      if (filled + LeaseCost(unrequested->range.length) > kCopyWindow) break;
      filled += LeaseCost(unrequested->range.length);
    }
    channel_->Request({first, unrequested});
    std::ranges::copy(channel_->Await(piece.id)->bytes, into.begin());
    into = into.subspan(piece.range.length);
    filled -= LeaseCost(piece.range.length);
  }
}

void TileStream::Prefetch() {
  auto* reconnecting = dynamic_cast<ReconnectingChannel*>(channel_.get());
  if (reconnecting != nullptr && reconnecting->TakeCallToLetGo()) {
    // Resident tiles now need room in the ring again, ahead of those that fill it. So it restarts.
    std::ranges::fill(resident_, nullptr);
    ever_requested_.assign(tiles_.size(), false);
    copies_.CloseEmptySegments();
    for (Scheduled& scheduled : schedule_) {
      if (scheduled.fetch == 0) continue;
      channel_->Await(std::exchange(scheduled.fetch, 0));
      ring_filled_ -= LeaseCost(tiles_[scheduled.tile].range.length);
    }
    prefetched_ = 0;
  }

  std::vector<Fetch> fetches;
  for (; prefetched_ < schedule_.size(); ++prefetched_) {
    Scheduled& next = schedule_[prefetched_];
    const Tile& tile = tiles_[next.tile];
    if (tile.resident && ever_requested_[next.tile]) continue;
    const uint64_t cost = LeaseCost(tile.range.length);
    if (ring_filled_ + cost + kCopyWindow > channel_->window()) break;
    ring_filled_ += cost;
    ever_requested_[next.tile] = true;
    next.fetch = fetches.emplace_back(MakeFetch(tile.range, tile.resident)).id;
  }
  if (!fetches.empty()) channel_->Request(fetches);
}

Fetch TileStream::MakeFetch(const Range& range, bool keep) {
  bytes_fetched_ += range.length;
  return {.id = ++last_fetch_, .range = range, .keep = keep};
}

// A daemon that is short of room does not let a tile stay in its arena, so the client keeps a copy.
Lease TileStream::Keep(Lease lease) {
  if (lease->kept) return lease;
  const OwnBytes copy = OwnBytes::Allocate(copies_, lease->bytes.size(), /*kept=*/true);
  std::ranges::copy(lease->bytes, copy.writable.begin());
  return copy.lease;
}

}  // namespace shardd
