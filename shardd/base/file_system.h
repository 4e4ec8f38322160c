#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/file.h"

namespace shardd {

// Every call that changes a disk or looks a name up in a store. Tests override them to fail, to
// lose data and to cache as a NAS does. Thread-safe.
class FileSystem {
 public:
  static FileSystem& Real();

  virtual ~FileSystem() = default;

  virtual File Open(const Path& path, bool direct);
  File Open(const Path& path) { return Open(path, /*direct=*/false); }
  virtual std::vector<std::string> List(const Path& folder);
  virtual uint64_t FreeSpace(const Path& folder);

  // Makes the folder, with this mode less the umask, and those above it.
  virtual void CreateFolders(const Path& folder, mode_t mode);
  void CreateFolders(const Path& folder) { CreateFolders(folder, 0777); }
  // Opens a new file to read and write. Fails if the name is taken.
  virtual File Create(const Path& path);
  // Opens a file that is there, to go on writing it.
  virtual File Reopen(const Path& path);
  virtual void Write(const File& file, uint64_t offset, std::span<const std::byte> bytes);
  // Makes `to` a reflink: a copy that shares its blocks until either is written.
  virtual void Clone(const File& from, const File& to);
  virtual void Sync(const File& file);
  void SyncFolder(const Path& folder) { Sync(Open(folder)); }

  // Sets the group and the mode, as far as this user and this file system can.
  virtual void Permit(const Path& path, gid_t group, mode_t mode);
  // Sets the time of the last change to now, by the file server's clock.
  virtual void Touch(const Path& path);

  // On NFS a call can report failure and have taken effect. Both settle whether it did.
  void Rename(const Path& from, const Path& to);
  void Link(const Path& from, const Path& to);
  // Returns whether the file was there.
  virtual bool Remove(const Path& file);
  // Removes a file or a tree if it can. It is for tidying up, so it never fails.
  virtual void Discard(const Path& path) noexcept;

 protected:
  virtual void TryToRename(const Path& from, const Path& to);
  virtual void TryToLink(const Path& from, const Path& to);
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

  // Has the disk start on what is written so far, so that little is left to wait for at the end.
  void StartWriteBack() const;

  // Makes the content durable and closes the file, for a caller that puts it in place itself.
  void Finish();
  // Both make the content durable, then the name. PublishNew fails if the name is taken.
  void Publish(const Path& path);
  void PublishNew(const Path& path);

 private:
  FileSystem& file_system_;
  File file_;
};

// A hidden folder with a name of its own inside `parent`. It is removed with all that it holds.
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

// A new hidden name in `folder`, for something that is not finished.
Path PendingPath(const Path& folder);

}  // namespace shardd
