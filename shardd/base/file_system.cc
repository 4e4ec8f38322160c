#include "shardd/base/file_system.h"

#include <fcntl.h>

#include <cstdio>

#include "shardd/base/digest.h"
#include "shardd/base/error.h"

namespace shardd {

FileSystem& FileSystem::Real() {
  static FileSystem real;
  return real;
}

void FileSystem::CreateFolders(const Path& folder) {
  std::error_code status;
  std::filesystem::create_directories(folder, status);
  if (status) FailSystem("create", folder.native(), status.value());
}

File FileSystem::Create(const Path& path) {
  Descriptor descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!descriptor) FailSystem("create a file in", path.parent_path().native());
  return {std::move(descriptor), path};
}

File FileSystem::Reopen(const Path& path) {
  Descriptor descriptor(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  if (!descriptor) FailSystem("open", path.native());
  return {std::move(descriptor), path};
}

void FileSystem::Write(const File& file, uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(file.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailSystem("write", file.path().native());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void FileSystem::Sync(const File& file) {
  // EINVAL: this file system cannot sync a folder.
  if (fsync(file.descriptor()) != 0 && errno != EINVAL) FailSystem("write", file.path().native());
}

void FileSystem::Rename(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) == 0) return;
  const int reason = errno;
  std::error_code ignored;
  if (!exists(from, ignored) && exists(to, ignored)) return;
  FailSystem("create", to.native(), reason);
}

void FileSystem::Link(const Path& from, const Path& to) {
  if (link(from.c_str(), to.c_str()) == 0) return;
  const int reason = errno;
  std::error_code ignored;
  if (equivalent(from, to, ignored)) return;
  FailSystem("create", to.native(), reason);
}

void FileSystem::Discard(const Path& path) noexcept {
  std::error_code ignored;
  remove_all(path, ignored);
}

PendingFile::PendingFile(FileSystem& file_system, const Path& temporary_folder)
    : file_system_(file_system),
      file_(file_system.Create(temporary_folder / (".pending-" + RandomName()))) {}

PendingFile::~PendingFile() { file_system_.Discard(file_.path()); }

void PendingFile::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  file_system_.Write(file_, offset, bytes);
}

void PendingFile::Write(uint64_t offset, std::string_view bytes) const {
  Write(offset, std::as_bytes(std::span(bytes)));
}

void PendingFile::Publish(const Path& path) {
  Finish();
  file_system_.Rename(file_.path(), path);
  SyncName(path);
}

void PendingFile::PublishNew(const Path& path) {
  Finish();
  file_system_.Link(file_.path(), path);
  SyncName(path);
}

void PendingFile::Finish() {
  file_system_.Sync(file_);
  file_.Close();
}

void PendingFile::SyncName(const Path& path) const {
  file_system_.Sync(File::Open(absolute(path).parent_path()));
}

TemporaryFolder::TemporaryFolder(FileSystem& file_system, const Path& parent)
    : file_system_(file_system), path_(parent / RandomName()) {
  file_system.CreateFolders(path_);
}

}  // namespace shardd
