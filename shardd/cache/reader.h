#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "shardd/base/file.h"

namespace shardd {

enum class ReadMethod : uint8_t { kIoUring, kPread };

// io_uring, unless the kernel or a container forbids it.
ReadMethod BestReadMethod();
std::string_view NameOf(ReadMethod method);

// Reads page-aligned ranges for one thread.
class Reader {
 public:
  static std::unique_ptr<Reader> Create(ReadMethod method);

  virtual ~Reader() = default;

  // Returns the number of bytes read, which is short only at the end of the file.
  virtual size_t Read(const File& file, uint64_t offset, std::span<std::byte> into) = 0;
};

}  // namespace shardd
