#include "infer-client/weights/upload_feed.h"

#include <algorithm>
#include <deque>

#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

// cuBLAS picks its kernel by the alignment of a matrix, so every tile has the same at every budget.
uint64_t PlaceBytes(const Rows& tile) {
  constexpr uint64_t kAlignment = 512;
  return RoundUp(tile.range().length, kAlignment);
}

uint64_t LargestPlace(std::span<const Rows> tiles) {
  return PlaceBytes(std::ranges::max(tiles, {}, PlaceBytes));
}

class UploadFeed : public TileFeed {
 public:
  UploadFeed(std::unique_ptr<TileStream> stream, std::span<const Rows> tiles, const Plan& plan,
             Link& link, Uploader::Route route)
      : stream_(std::move(stream)),
        link_(link),
        uploader_(link, route, LargestPlace(tiles)),
        homes_(tiles.size()),
        scheduled_before_(tiles.size()) {
    const uint64_t slot = LargestPlace(tiles);
    uint64_t size = plan.ring_slots * slot;
    for (size_t tile = 0; tile < tiles.size(); ++tile) {
      if (plan.resident[tile]) size += PlaceBytes(tiles[tile]);
    }
    memory_ = link.AllocateOnDevice(size);
    std::byte* next = memory_.get();
    for (size_t i = 0; i < plan.ring_slots; ++i, next += slot) free_.push_back({.place = next});
    for (size_t tile = 0; tile < tiles.size(); ++tile) {
      if (plan.resident[tile]) homes_[tile] = std::exchange(next, next + PlaceBytes(tiles[tile]));
    }
  }
  UploadFeed(const UploadFeed&) = delete;
  UploadFeed& operator=(const UploadFeed&) = delete;
  ~UploadFeed() override { link_.Drain(); }

  void Schedule(std::span<const size_t> tiles) override {
    std::vector<size_t> needed;
    for (const size_t tile : tiles) {
      const bool upload = homes_[tile] == nullptr || !scheduled_before_[tile];
      scheduled_before_[tile] = true;
      schedule_.push_back({.tile = tile, .upload = upload});
      if (upload) needed.push_back(tile);
    }
    stream_->Schedule(needed);
  }

  Tile Next() override {
    const auto [tile, upload] = schedule_.front();
    schedule_.pop_front();
    for (std::byte* place : std::exchange(let_go_, {})) {
      free_.push_back({.place = place, .last_use = link_.MarkArithmetic()});
    }
    if (homes_[tile] != nullptr) {
      if (upload) uploader_.Send(NextLease(), homes_[tile], nullptr);
      return {memory_, homes_[tile]};
    }
    if (free_.empty()) Fail(ErrorCode::kInternal, "every slot of the device's ring is held");
    const Slot slot = free_.front();
    free_.pop_front();
    uploader_.Send(NextLease(), slot.place, slot.last_use.get());
    return {slot.place, [this](std::byte* place) { let_go_.push_back(place); }};
  }

  TileStream& stream() override { return *stream_; }
  uint64_t bytes_uploaded() const override { return uploader_.bytes_sent(); }

 private:
  struct Scheduled {
    size_t tile = 0;
    bool upload = false;
  };
  struct Slot {
    std::byte* place = nullptr;
    std::shared_ptr<Link::Marker> last_use;
  };

  Lease NextLease() {
    uploader_.Reap();
    while (!stream_->NextFits() && uploader_.ReleaseOne()) {
    }
    return stream_->Next();
  }

  std::unique_ptr<TileStream> stream_;
  Link& link_;
  Uploader uploader_;
  std::shared_ptr<std::byte> memory_;
  std::vector<std::byte*> homes_;  // By tile. Null unless it is resident.
  std::vector<bool> scheduled_before_;
  std::deque<Scheduled> schedule_;
  std::deque<Slot> free_;
  std::vector<std::byte*> let_go_;  // Slots whose last use is queued, and not yet marked.
};

}  // namespace

std::unique_ptr<TileFeed> OpenUploadFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                         const Plan& plan, const HostPlan& host, Link& link,
                                         Uploader::Route route) {
  return std::make_unique<UploadFeed>(OpenStream(open, tiles, host.resident, 1, host.ring_slots),
                                      tiles, plan, link, route);
}

}  // namespace shardd::infer
