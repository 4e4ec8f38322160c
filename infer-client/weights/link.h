#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace shardd::infer {

// The way from the host's memory to a device's. The device works through two queues, uploads and
// arithmetic, and both lag behind the host. Only markers order anything. For one thread.
class Link {
 public:
  // A point in one of the queues.
  class Marker {
   public:
    virtual ~Marker() = default;
    virtual bool Reached() = 0;
    virtual void Await() = 0;
  };

  virtual ~Link() = default;

  virtual std::shared_ptr<std::byte> AllocateOnDevice(uint64_t size) = 0;
  // Host memory that uploads can come from.
  virtual std::shared_ptr<std::byte> AllocatePinned(uint64_t size) = 0;
  // Lets uploads come from `pages` for as long as the result lives. It is null if they cannot.
  virtual std::shared_ptr<const void> Pin(std::span<const std::byte> pages) = 0;

  // Queues a copy that starts no sooner than `after`, if there is one, and marks its end.
  virtual std::shared_ptr<Marker> Upload(std::span<const std::byte> from, std::byte* to,
                                         Marker* after) = 0;
  // Marks the end of the arithmetic that has been queued so far.
  virtual std::shared_ptr<Marker> MarkArithmetic() = 0;
  // Arithmetic that is queued from now on starts no sooner than `marker`.
  virtual void ComputeAfter(Marker& marker) = 0;

  // Waits for both queues, so that their memory can be freed.
  virtual void Drain() noexcept = 0;
};

}  // namespace shardd::infer
