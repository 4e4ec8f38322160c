#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "shardd/base/arena.h"
#include "shardd/base/error.h"
#include "shardd/base/queue.h"
#include "shardd/base/timeline.h"
#include "shardd/cache/reader.h"
#include "shardd/format/protocol.h"
#include "shardd/store/model.h"

namespace shardd {

// Threads that read extents straight from the disk into the arena, and check them. Thread-safe.
class ReadPool {
 public:
  struct Job {
    std::shared_ptr<const Model> model;
    Extent extent;
    // Must stay allocated until `done` is called.
    Arena::Place place;
    // Called on one of the pool's threads.
    std::function<void(const std::optional<Error>&)> done;
  };

  struct Totals {
    uint64_t bytes = 0;
    double busy_seconds = 0;
  };

  // Reads this small are embedding rows and the like, which a client is already waiting for.
  static constexpr uint64_t kSmallRead = 256 * kKiB;

  explicit ReadPool(ReadMethod method);
  // Finishes the jobs that it has.
  ~ReadPool();

  // Jobs start in order, except that small ones go first.
  void Submit(Job job);

  Totals totals() const;

 private:
  void Run(Reader& reader, const Job& job);
  void CountReader(int change, uint64_t bytes);

  mutable std::mutex mutex_;
  Totals totals_;
  int readers_ = 0;
  Clock::time_point last_change_;

  Queue<Job> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace shardd
