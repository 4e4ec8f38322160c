#include "tests/infer-client/support/late_link.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace shardd::infer {

class LateLink::Point : public Marker {
 public:
  Point(LateLink& link, Flag done) : link_(link), done_(std::move(done)) {}

  bool Reached() override {
    if (link_.random_() % 4 == 0) link_.Step();
    return *done_ || link_.slip_ == Slip::kReleasesEarly;
  }

  void Await() override {
    while (!Reached()) ASSERT_TRUE(link_.Step() || *done_) << "the queues are deadlocked";
  }

  static Flag FlagOf(Marker& marker) { return dynamic_cast<Point&>(marker).done_; }

 private:
  LateLink& link_;
  Flag done_;
};

void LateLink::Compute(std::function<void()> work) {
  arithmetic_.push_back({.work = std::move(work)});
}

std::shared_ptr<std::byte> LateLink::AllocateOnDevice(uint64_t size) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(size);
  return {bytes, bytes->data()};
}

std::shared_ptr<std::byte> LateLink::AllocatePinned(uint64_t size) {
  has_bounce_buffers_ = true;
  std::shared_ptr<std::byte> bytes = AllocateOnDevice(size);
  pinned_[bytes.get()] = size;
  return bytes;
}

std::shared_ptr<const void> LateLink::Pin(std::span<const std::byte> pages) {
  if (!can_pin_) return nullptr;
  EXPECT_TRUE(pinned_.emplace(pages.data(), pages.size()).second) << "pinned twice";
  return {pages.data(), [this](const std::byte* start) { pinned_.erase(start); }};
}

std::shared_ptr<Link::Marker> LateLink::Upload(std::span<const std::byte> from, std::byte* to,
                                               Marker* after) {
  Task& task = uploads_.emplace_back([this, from, to] {
    ASSERT_TRUE(IsPinned(from));
    std::ranges::copy(from, to);
    bytes_uploaded_ += from.size();
  });
  if (after != nullptr && slip_ != Slip::kReusesEarly) task.after = Point::FlagOf(*after);
  return std::make_shared<Point>(*this, task.done);
}

std::shared_ptr<Link::Marker> LateLink::MarkArithmetic() {
  return std::make_shared<Point>(*this, arithmetic_.emplace_back().done);
}

void LateLink::ComputeAfter(Marker& marker) {
  if (slip_ != Slip::kComputesEarly) arithmetic_.push_back({.after = Point::FlagOf(marker)});
}

void LateLink::Drain() noexcept {
  while (Step()) {
  }
}

bool LateLink::Step() {
  std::ranges::shuffle(uploads_, random_);
  const auto upload = std::ranges::find_if(uploads_, [](const Task& task) { return *task.after; });
  const bool can_compute = !arithmetic_.empty() && *arithmetic_.front().after;
  Task task;
  if (can_compute && (upload == uploads_.end() || random_() % 2 == 0)) {
    task = std::move(arithmetic_.front());
    arithmetic_.pop_front();
  } else if (upload != uploads_.end()) {
    task = std::move(*upload);
    uploads_.erase(upload);
  } else {
    return false;
  }
  task.work();
  *task.done = true;
  return true;
}

bool LateLink::IsPinned(std::span<const std::byte> bytes) const {
  return std::ranges::any_of(pinned_, [&](const auto& range) {
    return range.first <= bytes.data() && bytes.data() + bytes.size() <= range.first + range.second;
  });
}

}  // namespace shardd::infer
