#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "shardd/base/arena.h"
#include "shardd/base/error.h"
#include "shardd/base/queue.h"
#include "shardd/base/timeline.h"
#include "shardd/cache/reader.h"
#include "shardd/store/model.h"

namespace shardd {

class DiskTier;
class OriginWatch;

// Threads that bring checked extents into the arena: from the disk tier, else from a peer, else
// from the origin. Each of the three has threads of its own, so one that hangs holds up no other,
// and two nodes that wait for each other cannot deadlock. Thread-safe.
class ReadPool {
 public:
  // Fills `into` with checked blocks, or returns false.
  using AskPeers =
      std::function<bool(const Model&, const Range& blocks, std::span<std::byte> into)>;

  // Each may be left out, and must outlive the pool.
  struct Sources {
    DiskTier* disk = nullptr;
    AskPeers ask_peers;
    OriginWatch* watch = nullptr;
  };

  struct Job {
    std::shared_ptr<const Model> model;
    Extent extent;
    // Must stay allocated until `done` is called.
    Arena::Place place;
    // A request from another node is never passed on to a third.
    bool may_ask_peers = true;
    // Called on one of the pool's threads, with where in the place the blocks start.
    std::function<void(std::expected<uint64_t, Error>)> done;
    Clock::time_point submitted = Clock::now();
  };

  struct Totals {
    uint64_t bytes = 0;
    uint64_t from_disk = 0;
    uint64_t from_peers = 0;
    uint64_t from_origin = 0;
    double busy_seconds = 0;
  };

  // Reads this small are embedding rows and the like, which a client is already waiting for.
  static constexpr uint64_t kSmallRead = 256 * kKiB;

  ReadPool(ReadMethod method, Sources sources);
  // Finishes the jobs that it has.
  ~ReadPool();

  // Jobs start in order, except that small ones go first.
  void Submit(Job job);

  const Sources& sources() const { return sources_; }
  Totals totals() const;

 private:
  // Returns where the blocks are, or nothing to pass the job on.
  using Step = std::span<const std::byte> (ReadPool::*)(const Job&, std::span<std::byte>,
                                                        const PageReader&) const;

  struct Stage {
    void Push(Job job);

    Step step;
    uint64_t Totals::* total;
    Queue<Job> jobs;
    std::vector<std::jthread> threads;
  };

  void Start(Stage& stage, ReadMethod method);
  void Run(const Stage& stage, Job job, Reader& reader);
  Stage& StageAfterDisk(const Job& job);
  void CountReader(int change);

  std::span<const std::byte> FromDisk(const Job& job, std::span<std::byte> pages,
                                      const PageReader& read) const;
  std::span<const std::byte> FromPeers(const Job& job, std::span<std::byte> pages,
                                       const PageReader& read) const;
  std::span<const std::byte> FromOrigin(const Job& job, std::span<std::byte> pages,
                                        const PageReader& read) const;

  const Sources sources_;
  mutable std::mutex mutex_;
  Totals totals_;
  int readers_ = 0;
  Clock::time_point last_change_;

  Stage disk_{&ReadPool::FromDisk, &Totals::from_disk};
  Stage peers_{&ReadPool::FromPeers, &Totals::from_peers};
  Stage origin_{&ReadPool::FromOrigin, &Totals::from_origin};
};

}  // namespace shardd
