#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <expected>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>

#include "shardd/base/arena.h"
#include "shardd/base/error.h"
#include "shardd/cache/read_pool.h"

namespace shardd {

// The daemon's cache of checked bytes, keyed by content, so that models and clients share them.
// Thread-safe.
//
// Its capacity is promised three ways. Each session reserves a window, within which its leases are
// always granted, so no one waits for another to let go. Leases that are kept for long may fill
// what the windows leave, less some room for the windows of sessions to come. Whatever is not
// leased at the moment caches bytes that were.
class RamTier {
 public:
  struct Options {
    // Without one nothing is cached, and the only bound is what the clients lease.
    std::optional<uint64_t> capacity;
    ReadMethod method = BestReadMethod();
    ReadPool::Sources sources;
  };

  enum class Purpose : uint8_t {
    kInference,
    kWarming,  // What it does not keep is on its way to the disk tier, and is not cached.
    kRelay,    // For another node.
  };

  // Bytes of one tensor.
  struct Share {
    uint64_t cached = 0;
    uint64_t kept = 0;
  };

  // The window's size in bytes. It is given back when the last copy goes.
  using Reservation = std::shared_ptr<const uint64_t>;

  // A promise that bytes stay in place until the last copy of the pointer goes.
  struct Leased {
    std::span<const std::byte> bytes() const {
      return segment->mapping().bytes().subspan(offset, length);
    }

    std::shared_ptr<const Segment> segment;
    uint64_t offset = 0;
    uint64_t length = 0;
    bool kept = false;
  };
  using Lease = std::shared_ptr<const Leased>;
  using Callback = std::function<void(std::expected<Lease, Error>)>;

  struct Usage {
    uint64_t capacity = 0;
    uint64_t used = 0;
    uint64_t leased = 0;
    uint64_t reserved = 0;
    uint64_t sessions = 0;
    uint64_t leases = 0;
    uint64_t bytes_served = 0;
    uint64_t bytes_hit = 0;
    ReadPool::Totals reads;
  };

  explicit RamTier(const Options& options);
  // Waits for its reservations and leases to end: gRPC drops its last ones on threads of its own.
  ~RamTier();

  // Grants between `least` and `wanted` bytes, or fails with the figures.
  Reservation Reserve(uint64_t least, uint64_t wanted);

  // Calls `done` once, now or on another thread. The range must lie inside its tensor, and the
  // caller must have room for it in a reservation. Requests for the same bytes share one read.
  void Acquire(const std::shared_ptr<const Model>& model, const Range& range, bool keep,
               Callback done, Purpose purpose = Purpose::kInference);

  // Drops what no one leases of a model, and returns its size.
  uint64_t Evict(const Manifest& manifest);

  Usage usage() const;
  Share ShareOf(const Digest& tensor) const;
  // How much more could be kept at this moment.
  uint64_t RoomToKeep() const;
  // Whether a client is waiting for bytes, or has just asked for some.
  bool IsServingInference() const;
  const OriginWatch* watch() const { return reads_.sources().watch; }

 private:
  struct Entry;
  using Key = std::tuple<Digest, uint64_t, uint64_t>;  // Tensor, offset, length.

  // The entries of one model that no one leases, oldest first.
  struct Idle {
    std::list<std::shared_ptr<Entry>> entries;
    uint64_t last_use = 0;
  };

  // These need the mutex held.
  uint64_t Keepable() const;
  std::shared_ptr<Entry> Find(const Key& key, bool exactly) const;
  void LeaveIdle(Entry& entry);
  Arena::Buffer Allocate(uint64_t size, bool kept);
  bool EvictOne();
  void Hold(Entry& entry, bool kept);

  void Loaded(const std::shared_ptr<Entry>& entry, const std::expected<uint64_t, Error>& lead);
  void Release(const std::shared_ptr<Entry>& entry, bool kept);

  const std::optional<uint64_t> capacity_;
  mutable std::mutex mutex_;
  std::condition_variable given_back_;
  Arena arena_;
  std::map<Key, std::shared_ptr<Entry>> entries_;
  std::map<Digest, Idle> idle_;  // By model. None is empty.
  uint64_t clock_ = 0;
  uint64_t kept_bytes_ = 0;
  int awaited_ = 0;  // Entries that are loading for inference.
  Clock::time_point last_inference_;
  Usage usage_;
  ReadPool reads_;  // Last, so that its threads end first.
};

}  // namespace shardd
