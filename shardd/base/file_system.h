#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "shardd/base/file.h"

namespace shardd {

// Every call that changes a disk. Tests override one call at a time to make it fail. Thread-safe.
class FileSystem {
 public:
  static FileSystem& Real();

  virtual ~FileSystem() = default;

  virtual void CreateFolders(const Path& folder);
  // Opens a new file to read and write. Fails if the name is taken.
  virtual File Create(const Path& path);
  // Opens a file that is there, to go on writing it.
  virtual File Reopen(const Path& path);
  virtual void Write(const File& file, uint64_t offset, std::span<const std::byte> bytes);
  virtual void Sync(const File& file);
  // Both settle whether a call that reports failure took effect all the same, as on NFS it can.
  virtual void Rename(const Path& from, const Path& to);
  virtual void Link(const Path& from, const Path& to);
  // Removes a file or a tree if it can. It is for tidying up, so it never fails.
  virtual void Discard(const Path& path) noexcept;
};

// A file that is written under a temporary name, and that is removed unless it is published.
class PendingFile {
 public:
  PendingFile(FileSystem& file_system, const Path& temporary_folder);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  const File& file() const { return file_; }

  // Thread-safe.
  void Write(uint64_t offset, std::span<const std::byte> bytes) const;
  void Write(uint64_t offset, std::string_view bytes) const;

  // Makes the content durable and closes the file, for a caller that puts it in place itself.
  void Finish();
  // Both make the content durable, then the name. PublishNew fails if the name is taken.
  void Publish(const Path& path);
  void PublishNew(const Path& path);

 private:
  void SyncName(const Path& path) const;

  FileSystem& file_system_;
  File file_;
};

// A folder with a name of its own inside `parent`. It is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder(FileSystem& file_system, const Path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { file_system_.Discard(path_); }

  const Path& path() const { return path_; }

 private:
  FileSystem& file_system_;
  Path path_;
};

}  // namespace shardd
