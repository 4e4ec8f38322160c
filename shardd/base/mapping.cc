#include "shardd/base/mapping.h"

#include <sys/mman.h>

#include "shardd/base/error.h"

namespace shardd {

void Mapping::Unmap::operator()(std::byte* start) const { munmap(start, size); }

Mapping::Mapping(size_t size) : start_(nullptr, Unmap{size}) {
  const size_t pages = RoundUp(size, kPageBytes);
  void* reserved = mmap(nullptr, pages + kHugePageBytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) FailSystem("map", FormatSize(size));
  const auto address = reinterpret_cast<uintptr_t>(reserved);
  const size_t before = RoundUp(address, kHugePageBytes) - address;
  start_.reset(static_cast<std::byte*>(reserved) + before);
  if (before > 0) munmap(reserved, before);
  munmap(start_.get() + pages, kHugePageBytes - before);
}

bool Mapping::TryToBack(int protection, int flags, int descriptor) {
  shared_ = (flags & MAP_SHARED) != 0;
  return mmap(start_.get(), bytes().size(), protection, flags | MAP_FIXED, descriptor, 0) !=
         MAP_FAILED;
}

Mapping Mapping::Anonymous(size_t size) {
  Mapping mapping(size);
  if (!mapping.TryToBack(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {
    FailSystem("allocate", FormatSize(size));
  }
  madvise(mapping.start_.get(), size, MADV_HUGEPAGE);
  return mapping;
}

Mapping Mapping::Writable(const Descriptor& memory, size_t size) {
  Mapping mapping(size);
  if (!mapping.TryToBack(PROT_READ | PROT_WRITE, MAP_SHARED, memory.get())) {
    FailSystem("map", "shared memory");
  }
  return mapping;
}

Mapping Mapping::ReadOnly(const Descriptor& memory, size_t size) {
  Mapping mapping(size);
  // Some kernels refuse any shared mapping of sealed memory. A private one that is never written
  // shows the same pages.
  if (!mapping.TryToBack(PROT_READ, MAP_SHARED, memory.get()) &&
      !mapping.TryToBack(PROT_READ, MAP_PRIVATE, memory.get())) {
    FailSystem("map", "shared memory");
  }
  return mapping;
}

}  // namespace shardd
