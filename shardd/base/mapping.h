#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "shardd/base/descriptor.h"
#include "shardd/base/size.h"

namespace shardd {

inline constexpr uint64_t kHugePageBytes = 2 * kMiB;

// Owns mapped memory. It starts on a huge page's boundary, so that huge pages can back it.
class Mapping {
 public:
  static Mapping Anonymous(size_t size);
  static Mapping Writable(const Descriptor& memory, size_t size);
  static Mapping ReadOnly(const Descriptor& memory, size_t size);

  std::span<std::byte> bytes() const { return {start_.get(), start_.get_deleter().size}; }
  // Whether its pages are the very ones that other mappings of the same memory have.
  bool is_shared() const { return shared_; }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  // Reserves addresses, with nothing behind them yet.
  explicit Mapping(size_t size);
  bool TryToBack(int protection, int flags, int descriptor);

  std::unique_ptr<std::byte, Unmap> start_;
  bool shared_ = false;
};

}  // namespace shardd
