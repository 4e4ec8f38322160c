#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

#include "proto/node.pb.h"
#include "shardd/cache/disk_tier.h"
#include "shardd/cache/ram_tier.h"

namespace shardd {

// Brings all of one model's weights into one tier, where they stay for as long as this lives.
class Warming {
 public:
  // Fails at once, with the sizes, if the model cannot fit. `disk` is null to warm RAM.
  Warming(std::shared_ptr<const Model> model, RamTier& ram, DiskTier* disk);

  // A tensor that the model has twice counts once.
  uint64_t total_bytes() const { return total_bytes_; }
  uint64_t done_bytes() const { return done_bytes_; }

  // Returns when every byte is there, and false if it was stopped. A rate of zero is no limit.
  // Afterwards it keeps only the bytes, and no longer holds the model.
  bool Run(uint64_t bytes_per_second, const std::stop_token& stop);

 private:
  class Round;

  bool IsThere(const Range& tile) const;

  std::shared_ptr<const Model> model_;
  RamTier& ram_;
  DiskTier* disk_;
  std::vector<Range> tiles_;
  uint64_t total_bytes_ = 0;
  std::atomic<uint64_t> done_bytes_ = 0;
  std::shared_ptr<void> room_;
  std::vector<RamTier::Lease> leases_;
};

}  // namespace shardd
