#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "shardd/base/descriptor.h"

namespace shardd {

using Path = std::filesystem::path;

// What tells one state of a file from the next.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const FileVersion&) const = default;
};

// An open file, which names itself in its errors. Reads at an offset are thread-safe.
// Files are created and written through FileSystem.
class File {
 public:
  static File Open(const Path& path);
  // Bypasses the page cache where the file system can. Reads must be aligned to pages.
  static File OpenDirect(const Path& path);

  File(Descriptor descriptor, Path path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  FileVersion Version() const;

  // Returns the number of bytes read, which is short only at the end of the file.
  size_t ReadUpTo(uint64_t offset, std::span<std::byte> into) const;
  // Fills `into`, or fails because the file is truncated.
  void Read(uint64_t offset, std::span<std::byte> into) const;
  std::string Read(uint64_t offset, size_t length) const;

  // Whether these bytes are at `offset`.
  bool Holds(uint64_t offset, std::span<const std::byte> bytes) const;
  // Makes the next read of what is already durable come from the disk. No length means all.
  void DropFromCache(uint64_t offset = 0, uint64_t length = 0) const;

  // Reports the write errors that a network file system holds back until now.
  void Close();

 private:
  Descriptor descriptor_;
  Path path_;
};

// All of a small file, including those under /proc that claim to be empty.
std::string ReadFile(const Path& path);

// The names in a folder, sorted.
std::vector<std::string> ListFolder(const Path& folder);

}  // namespace shardd
