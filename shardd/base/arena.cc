#include "shardd/base/arena.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "shardd/base/error.h"

namespace shardd {
namespace {

// Both are newer than the C library that the programs are built for.
constexpr int kSealFutureWrite = 0x10;  // Linux 5.1
constexpr int kAdviseCollapse = 25;     // Linux 6.1

Descriptor CreateMemory(uint64_t size) {
  Descriptor memory(memfd_create("shardd", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(size)) != 0) {
    FailSystem("create", "shared memory");
  }
  return memory;
}

}  // namespace

Segment::Segment(uint64_t id, uint64_t size)
    : id_(id),
      descriptor_(CreateMemory(size)),
      mapping_(Mapping::Writable(descriptor_, size)),
      populated_(DivideUp(size, kHugePageBytes)) {
  // A read-only descriptor would not do: its holder can reopen it for writing through /proc.
  const int seals = kSealFutureWrite | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  if (fcntl(descriptor_.get(), F_ADD_SEALS, seals) != 0) {
    FailSystem("seal", "shared memory (Linux 5.1 or later is needed)");
  }
}

void Segment::Populate(uint64_t offset, uint64_t size) {
  for (uint64_t page = offset / kHugePageBytes; page * kHugePageBytes < offset + size; ++page) {
    std::call_once(populated_[page], [&] {
      std::byte* start = &mapping_.bytes()[page * kHugePageBytes];
      *start = std::byte{0};  // The kernel does not collapse a range that is wholly empty.
      madvise(start, kHugePageBytes, kAdviseCollapse);
    });
  }
}

std::span<std::byte> Arena::Place::Populated() const {
  segment->Populate(offset, size);
  return bytes();
}

// Best fit over the holes of all segments. A segment grows by raising its top.
class Arena::State {
 public:
  std::optional<Place> Take(uint64_t size, Pool pool, uint64_t limit) {
    const std::scoped_lock lock(mutex_);
    if (auto place = TakeHole(size, pool)) return place;
    if (Grow(size, pool, limit)) return TakeHole(size, pool);
    for (const Pool other : {Pool::kSmall, Pool::kStreamed, Pool::kKept}) {
      if (auto place = TakeHole(size, other)) return place;
    }
    return std::nullopt;
  }

  void Free(const Place& place) {
    const std::scoped_lock lock(mutex_);
    AddHole(regions_.at(place.segment->id()), place.offset, place.size);
  }

  void CloseEmptySegments() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(regions_, [&](auto& entry) {
      Region& region = entry.second;
      if (!region.holes.contains(0) || region.holes.at(0) != region.top) return false;
      RemoveHole(region, 0);
      committed_ -= region.top;
      return true;
    });
  }

  uint64_t committed() {
    const std::scoped_lock lock(mutex_);
    return committed_;
  }

 private:
  struct Region {
    // The part of the hole that ends at the top, if there is one.
    uint64_t FreeAtTop() const {
      if (holes.empty()) return 0;
      const auto [offset, size] = *holes.rbegin();
      return offset + size == top ? size : 0;
    }

    std::shared_ptr<Segment> segment;
    Pool pool;
    uint64_t top = 0;
    std::map<uint64_t, uint64_t> holes;  // Sizes by offset. No two touch.
  };

  std::optional<Place> TakeHole(uint64_t size, Pool pool) {
    const auto best = holes_.lower_bound({pool, size, 0, 0});
    if (best == holes_.end() || std::get<Pool>(*best) != pool) return std::nullopt;
    const auto [unused, hole_size, id, offset] = *best;
    Region& region = regions_.at(id);
    RemoveHole(region, offset);
    if (hole_size > size) AddHole(region, offset + size, hole_size - size);
    return Place{.segment = region.segment, .offset = offset, .size = size};
  }

  // Makes a hole of `size` in `pool`, if `limit` allows.
  bool Grow(uint64_t size, Pool pool, uint64_t limit) {
    Region* region = nullptr;
    uint64_t growth = RoundUp(size, kHugePageBytes);
    for (auto& [id, candidate] : regions_) {
      if (candidate.pool != pool) continue;
      const uint64_t needed = RoundUp(size - candidate.FreeAtTop(), kHugePageBytes);
      if (candidate.top + needed <= candidate.segment->mapping().bytes().size()) {
        region = &candidate;
        growth = needed;
        break;
      }
    }
    if (committed_ + growth > limit) return false;
    if (region == nullptr) region = &AddSegment(growth, pool);
    AddHole(*region, region->top, growth);
    region->top += growth;
    committed_ += growth;
    return true;
  }

  // Segments grow with the arena, which keeps both their number and their unused ends small.
  Region& AddSegment(uint64_t least, Pool pool) {
    const uint64_t usual = std::clamp(RoundUp(committed_ / 8, kHugePageBytes), 66 * kMiB, kGiB);
    const uint64_t id = ++last_id_;
    return regions_[id] = {.segment = std::make_shared<Segment>(id, std::max(least, usual)),
                           .pool = pool};
  }

  void AddHole(Region& region, uint64_t offset, uint64_t size) {
    if (region.holes.contains(offset + size)) size += RemoveHole(region, offset + size);
    if (auto before = region.holes.lower_bound(offset); before != region.holes.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        size += RemoveHole(region, offset);
      }
    }
    region.holes[offset] = size;
    holes_.emplace(region.pool, size, region.segment->id(), offset);
  }

  uint64_t RemoveHole(Region& region, uint64_t offset) {
    const uint64_t size = region.holes.extract(offset).mapped();
    holes_.erase({region.pool, size, region.segment->id(), offset});
    return size;
  }

  std::mutex mutex_;
  std::map<uint64_t, Region> regions_;
  std::set<std::tuple<Pool, uint64_t, uint64_t, uint64_t>> holes_;  // Pool, size, segment, offset.
  uint64_t committed_ = 0;
  uint64_t last_id_ = 0;
};

Arena::Arena() : state_(std::make_shared<State>()) {}

Arena::Buffer Arena::Allocate(uint64_t size, Pool pool, uint64_t limit) {
  std::optional<Place> place = state_->Take(RoundUp(size, kPageBytes), pool, limit);
  if (!place) return nullptr;
  return {new Place(std::move(*place)), [state = state_](const Place* freed) {
            state->Free(*freed);
            delete freed;
          }};
}

void Arena::CloseEmptySegments() { state_->CloseEmptySegments(); }

uint64_t Arena::committed() const { return state_->committed(); }

}  // namespace shardd
