#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "infer-client/weights/inventory.h"
#include "infer-client/weights/tile_feed.h"
#include "shardd/base/timeline.h"

namespace shardd::infer {

at::ScalarType ScalarTypeOf(FloatType type);

// A model's weights, as tensors on the compute device. For one thread.
class Weights {
 public:
  // While it lives, a tile that has been taken can be taken again.
  class Hold {
   public:
    explicit Hold(Weights& weights) : weights_(weights) { weights.holding_ = true; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      weights_.holding_ = false;
      weights_.held_.clear();
    }

   private:
    Weights& weights_;
  };

  // Loads the vectors. `inventory` and `timeline` must outlive it.
  Weights(const Inventory& inventory, std::unique_ptr<TileFeed> feed, at::Device device,
          Timeline& timeline);

  // Announces a pass that will take the first `count` tiles in order, so that they are read ahead.
  void SchedulePass(size_t count);
  // Its place in the ring is free again when the tensor goes. It is read-only.
  at::Tensor Take(size_t tile);
  const Rows& RowsOf(size_t tile) const { return inventory_.tiles()[tile]; }

  // In fp32.
  const at::Tensor& operator[](Vector vector) const { return vectors_[vector.index]; }
  // Reads only these rows of a table, and gives them in fp32.
  at::Tensor Gather(const Rows& table, std::span<const uint32_t> rows);

  uint64_t bytes_fetched() const { return feed_->stream().bytes_fetched(); }
  uint64_t bytes_uploaded() const { return feed_->bytes_uploaded(); }

 private:
  at::Tensor Copy(std::span<const Range> ranges);

  const Inventory& inventory_;
  std::unique_ptr<TileFeed> feed_;
  at::Device device_;
  Timeline& timeline_;
  std::vector<at::Tensor> vectors_;
  std::deque<size_t> scheduled_;
  bool holding_ = false;
  std::map<size_t, at::Tensor> held_;
};

}  // namespace shardd::infer
