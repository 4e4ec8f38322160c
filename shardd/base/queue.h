#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace shardd {

// Hands items from any threads to any others. Its users bound its length.
template <typename Item>
class Queue {
 public:
  // An urgent item goes ahead of all that are not. A closed queue drops what it is given.
  void Push(Item item, bool urgent = false) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    (urgent ? urgent_ : ordinary_).push_back(std::move(item));
    changed_.notify_one();
  }

  // Blocks. Returns nothing once the queue is both closed and empty.
  std::optional<Item> Pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return IsReady(); });
    return Take();
  }

  // Also returns nothing if the time runs out.
  std::optional<Item> PopWithin(std::chrono::nanoseconds patience) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [&] { return IsReady(); });
    return Take();
  }

  bool is_closed() {
    const std::scoped_lock lock(mutex_);
    return closed_;
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  bool IsReady() const { return closed_ || !urgent_.empty() || !ordinary_.empty(); }

  std::optional<Item> Take() {
    std::deque<Item>& lane = urgent_.empty() ? ordinary_ : urgent_;
    if (lane.empty()) return std::nullopt;
    Item item = std::move(lane.front());
    lane.pop_front();
    return item;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> urgent_;
  std::deque<Item> ordinary_;
  bool closed_ = false;
};

}  // namespace shardd
