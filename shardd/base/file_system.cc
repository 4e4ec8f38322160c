#include "shardd/base/file_system.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cstdio>
#include <tuple>

#include "shardd/base/digest.h"
#include "shardd/base/error.h"

namespace shardd {
namespace {

bool IsThere(const Path& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

FileSystem& FileSystem::Real() {
  static FileSystem real;
  return real;
}

File FileSystem::Open(const Path& path, bool direct) {
  return direct ? File::OpenDirect(path) : File::Open(path);
}

std::vector<std::string> FileSystem::List(const Path& folder) { return ListFolder(folder); }

uint64_t FileSystem::FreeSpace(const Path& folder) {
  std::error_code status;
  const std::filesystem::space_info room = space(folder, status);
  if (status) FailSystem("inspect", folder.native(), status.value());
  return room.available;
}

void FileSystem::CreateFolders(const Path& folder, mode_t mode) {
  std::error_code status;
  const Path path = absolute(folder / "").parent_path();
  create_directories(path.parent_path(), status);
  if (status) FailSystem("create", folder.native(), status.value());
  if (mkdir(path.c_str(), mode) == 0) return;
  const int reason = errno;
  if (!is_directory(path, status)) FailSystem("create", folder.native(), reason);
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

void FileSystem::Clone(const File& from, const File& to) {
  if (ioctl(to.descriptor(), FICLONE, from.descriptor()) != 0) {
    FailSystem("reflink", from.path().native());
  }
}

void FileSystem::Sync(const File& file) {
  // EINVAL: this file system cannot sync a folder.
  if (fsync(file.descriptor()) != 0 && errno != EINVAL) FailSystem("write", file.path().native());
}

void FileSystem::Permit(const Path& path, gid_t group, mode_t mode) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file) FailSystem("open", path.native());
  std::ignore = fchown(file.get(), static_cast<uid_t>(-1), group);
  if (fchmod(file.get(), mode) != 0 && errno != EPERM && errno != EOPNOTSUPP) {
    FailSystem("set the mode of", path.native());
  }
}

void FileSystem::Touch(const Path& path) {
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) FailSystem("renew", path.native());
}

void FileSystem::Rename(const Path& from, const Path& to) {
  try {
    TryToRename(from, to);
  } catch (const Error&) {
    if (IsThere(from) || errno != ENOENT || !IsThere(to)) throw;
  }
}

void FileSystem::Link(const Path& from, const Path& to) {
  try {
    TryToLink(from, to);
  } catch (const Error&) {
    if (std::error_code ignored; !equivalent(from, to, ignored)) throw;
  }
}

bool FileSystem::Remove(const Path& file) {
  if (unlink(file.c_str()) == 0) return true;
  if (errno != ENOENT) FailSystem("remove", file.native());
  return false;
}

void FileSystem::Discard(const Path& path) noexcept {
  std::error_code ignored;
  remove_all(path, ignored);
}

void FileSystem::TryToRename(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) FailSystem("create", to.native());
}

void FileSystem::TryToLink(const Path& from, const Path& to) {
  if (link(from.c_str(), to.c_str()) != 0) FailSystem("make the link", to.native());
}

PendingFile::PendingFile(FileSystem& file_system, const Path& temporary_folder)
    : file_system_(file_system), file_(file_system.Create(PendingPath(temporary_folder))) {}

PendingFile::~PendingFile() { file_system_.Discard(file_.path()); }

void PendingFile::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  file_system_.Write(file_, offset, bytes);
}

void PendingFile::Write(uint64_t offset, std::string_view bytes) const {
  Write(offset, std::as_bytes(std::span(bytes)));
}

void PendingFile::StartWriteBack() const {
  sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void PendingFile::Publish(const Path& path) {
  Finish();
  file_system_.Rename(file_.path(), path);
  file_system_.SyncFolder(absolute(path).parent_path());
}

void PendingFile::PublishNew(const Path& path) {
  Finish();
  file_system_.Link(file_.path(), path);
  file_system_.SyncFolder(absolute(path).parent_path());
}

void PendingFile::Finish() {
  file_system_.Sync(file_);
  file_.Close();
}

TemporaryFolder::TemporaryFolder(FileSystem& file_system, const Path& parent)
    : file_system_(file_system), path_(PendingPath(parent)) {
  file_system.CreateFolders(path_);
}

Path PendingPath(const Path& folder) { return folder / (".pending-" + RandomName()); }

}  // namespace shardd
