#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "shardd/server/caller.h"
#include "shardd/server/catalog.h"
#include "shardd/server/pins.h"
#include "shardd/server/warming.h"

namespace shardd {

// A node's warming jobs. Each runs on a thread of its own, whether or not anyone watches, and goes
// on after a restart. Thread-safe.
class Jobs {
 public:
  struct Parts {
    Catalog& catalog;
    Index& index;
    Pins& pins;
    RamTier& ram;
    DiskTier* disk;
    // What one user may pin in each tier. Without one it is half, and root and the daemon's own
    // user have no limit.
    std::optional<uint64_t> pin_limit;
  };

  // Starts the jobs that the last daemon left unfinished, and those that fill its pins again.
  explicit Jobs(const Parts& parts);
  ~Jobs();

  // Fails at once if the model cannot fit. An equal job that is running is joined instead.
  v1::Job Start(const v1::WarmRequest& request, const Caller& caller,
                const Catalog::IsWanted& is_wanted);
  v1::Job Get(uint64_t id) const;
  // Returns when the job has stopped.
  v1::Job Cancel(uint64_t id, const Caller& caller);
  // The running jobs, and the latest of the others, oldest first.
  std::vector<v1::Job> List() const;
  uint64_t failures() const { return failures_; }

 private:
  struct Entry {
    v1::Job job;
    std::shared_ptr<Warming> warming;  // While it runs.
    bool is_cancelled = false;
    std::jthread thread;
  };

  void Resume(v1::Job job);
  std::shared_ptr<Warming> Prepare(const std::shared_ptr<const Model>& model, v1::Tier tier) const;
  void Run(Entry& entry, v1::Job job, std::shared_ptr<Warming> warming,
           const std::stop_token& stop);

  // These need the mutex held.
  void CheckPinLimit(const v1::Job& job, const Caller& caller) const;
  Entry& Launch(v1::Job job, std::shared_ptr<Warming> warming);
  v1::Job Describe(const Entry& entry) const;
  const Entry& Find(uint64_t id) const;
  void Save(const v1::Job& job) const;

  const Parts parts_;
  mutable std::mutex mutex_;
  std::condition_variable ended_;
  std::atomic<uint64_t> failures_ = 0;
  std::map<uint64_t, Entry> entries_;
};

}  // namespace shardd
