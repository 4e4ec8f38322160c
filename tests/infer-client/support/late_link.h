#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "infer-client/weights/link.h"

namespace shardd::infer {

// A device that puts work off for as long as it may, and finishes its uploads in any order. An
// upload reads its source only when it runs, so memory that was released or reused too soon shows.
class LateLink : public Link {
 public:
  // Each but the first makes it behave as if its user had left out one kind of waiting.
  enum class Slip : uint8_t { kNone, kReleasesEarly, kReusesEarly, kComputesEarly };

  LateLink(uint64_t seed, bool can_pin, Slip slip = Slip::kNone)
      : random_(seed), can_pin_(can_pin), slip_(slip) {}

  // Queues arithmetic.
  void Compute(std::function<void()> work);

  std::shared_ptr<std::byte> AllocateOnDevice(uint64_t size) override;
  std::shared_ptr<std::byte> AllocatePinned(uint64_t size) override;
  std::shared_ptr<const void> Pin(std::span<const std::byte> pages) override;
  std::shared_ptr<Marker> Upload(std::span<const std::byte> from, std::byte* to,
                                 Marker* after) override;
  std::shared_ptr<Marker> MarkArithmetic() override;
  void ComputeAfter(Marker& marker) override;
  void Drain() noexcept override;

  uint64_t bytes_uploaded() const { return bytes_uploaded_; }
  bool has_bounce_buffers() const { return has_bounce_buffers_; }

 private:
  using Flag = std::shared_ptr<bool>;
  class Point;
  struct Task {
    std::function<void()> work = [] {};
    Flag after = std::make_shared<bool>(true);
    Flag done = std::make_shared<bool>(false);
  };

  // Runs any one task that may run. Returns false if none is left.
  bool Step();
  bool IsPinned(std::span<const std::byte> bytes) const;

  std::mt19937_64 random_;
  bool can_pin_;
  Slip slip_;
  std::vector<Task> uploads_;
  std::deque<Task> arithmetic_;
  std::map<const std::byte*, uint64_t> pinned_;
  uint64_t bytes_uploaded_ = 0;
  bool has_bounce_buffers_ = false;
};

}  // namespace shardd::infer
