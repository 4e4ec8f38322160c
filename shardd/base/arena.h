// Memory for tiles: large sealed segments that other processes can map, carved into buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "shardd/base/descriptor.h"
#include "shardd/base/mapping.h"

namespace shardd {

// Shared memory that only its maker can write, and that no one can resize.
class Segment {
 public:
  Segment(uint64_t id, uint64_t size);

  uint64_t id() const { return id_; }
  const Descriptor& descriptor() const { return descriptor_; }
  const Mapping& mapping() const { return mapping_; }

  // Puts huge pages behind a range before its first use, where the kernel can. They make direct
  // reads cheaper, and spare each reader a fault for every 4 KiB. Thread-safe.
  void Populate(uint64_t offset, uint64_t size);

 private:
  uint64_t id_;
  Descriptor descriptor_;
  Mapping mapping_;
  std::vector<std::once_flag> populated_;
};

// Thread-safe. Buffers may outlive their arena.
class Arena {
 public:
  // Buffers that live equally long share segments, so that holes stay few and large.
  enum class Pool : uint8_t { kSmall, kStreamed, kKept };

  struct Place {
    std::span<std::byte> bytes() const { return segment->mapping().bytes().subspan(offset, size); }
    // The bytes, made ready for their first write.
    std::span<std::byte> Populated() const;

    std::shared_ptr<Segment> segment;
    uint64_t offset = 0;  // On a page.
    uint64_t size = 0;    // In whole pages.
  };
  // Its place is free again when the last copy goes.
  using Buffer = std::shared_ptr<const Place>;

  static constexpr uint64_t kUnlimited = std::numeric_limits<uint64_t>::max();

  Arena();

  // Returns null if no hole fits and growing would take `committed()` past `limit`.
  Buffer Allocate(uint64_t size, Pool pool, uint64_t limit = kUnlimited);

  // A sealed segment cannot give pages back, so this is the only way that memory is freed.
  void CloseEmptySegments();

  // The memory behind the arena: all that has ever been handed out of its open segments.
  uint64_t committed() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace shardd
