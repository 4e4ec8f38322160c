#include "tests/shardd/store/disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <ranges>

#include "shardd/base/error.h"
#include "shardd/base/process_tag.h"

namespace shardd {
namespace {

using Tree = std::filesystem::recursive_directory_iterator;

std::optional<struct stat> Inspect(const Path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::optional<File> OpenIfPresent(const Path& path) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor) return std::nullopt;
  return File(std::move(descriptor), path);
}

File Duplicate(const File& file) { return {Descriptor(dup(file.descriptor())), file.path()}; }

std::string ContentOf(const File& file) { return file.Read(0, file.Version().size); }

}  // namespace

File Disk::Open(const Path& path, bool direct) {
  Begin(Call::kLook, path);
  return FileSystem::Open(path, direct);
}

std::vector<std::string> Disk::List(const Path& folder) {
  Begin(Call::kLook, folder);
  return FileSystem::List(folder);
}

uint64_t Disk::FreeSpace(const Path& folder) {
  Begin(Call::kLook, folder);
  const std::scoped_lock lock(mutex_);
  return capacity_ ? *capacity_ - BytesUsed() : FileSystem::FreeSpace(folder);
}

void Disk::CreateFolders(const Path& folder, mode_t mode) {
  Begin(Call::kGrow, folder);
  if (Inspect(folder)) return;
  FileSystem::CreateFolders(folder, mode);
  Changed(folder);
  const std::scoped_lock lock(mutex_);
  unsynced_names_.push_back({.to = folder});
}

File Disk::Create(const Path& path) {
  Begin(Call::kGrow, path);
  File file = FileSystem::Create(path);
  Changed(path);
  const std::scoped_lock lock(mutex_);
  unsynced_names_.push_back({.to = path});
  return file;
}

void Disk::Write(const File& file, uint64_t offset, std::span<const std::byte> bytes) {
  Begin(Call::kGrow, file.path());
  const std::scoped_lock lock(mutex_);
  const FileVersion version = file.Version();
  if (capacity_ && BytesUsed() - version.size + offset + bytes.size() > *capacity_) {
    FailSystem("write", file.path().native(), ENOSPC);
  }
  FileSystem::Write(file, offset, bytes);
  unsynced_data_[version.inode] = Descriptor(dup(file.descriptor()));
}

void Disk::Clone(const File& from, const File& to) {
  if (!can_reflink) FailSystem("reflink", from.path().native(), EOPNOTSUPP);
  const std::string content = ContentOf(from);
  Write(to, 0, std::as_bytes(std::span(content)));
}

void Disk::Sync(const File& file) {
  Begin(Call::kGrow, file.path());
  const std::scoped_lock lock(mutex_);
  unsynced_data_.erase(file.Version().inode);
  std::erase_if(unsynced_names_, [&](const Change& change) {
    return change.from.parent_path() == file.path() || change.to.parent_path() == file.path();
  });
}

void Disk::Permit(const Path& path, gid_t group, mode_t mode) {
  Begin(Call::kChange, path);
  FileSystem::Permit(path, group, mode);
}

void Disk::Touch(const Path& path) {
  Begin(Call::kChange, path);
  FileSystem::Touch(path);
}

bool Disk::Remove(const Path& file) {
  Begin(Call::kChange, file);
  return Erase(file);
}

void Disk::Discard(const Path& path) noexcept {
  try {
    Begin(Call::kChange, path);
    if (!halted_) Erase(path);
  } catch (const std::exception&) {
    return;  // It never fails.
  }
}

void Disk::TryToRename(const Path& from, const Path& to) {
  Begin(Call::kName, to);
  if (halted_) return;
  std::optional<File> replaced = OpenIfPresent(to);
  FileSystem::TryToRename(from, to);
  Changed(from);
  Changed(to);
  {
    const std::scoped_lock lock(mutex_);
    if (!Inspect(from)) unsynced_names_.push_back({from, to, std::move(replaced)});
  }
  if (after_naming) after_naming();
}

void Disk::TryToLink(const Path& from, const Path& to) {
  if (!can_link && !from.native().contains("/store/tmp/")) {
    FailSystem("make the link", to.native(), EXDEV);
  }
  Begin(Call::kName, to);
  FileSystem::TryToLink(from, to);
  Changed(to);
  {
    const std::scoped_lock lock(mutex_);
    unsynced_names_.push_back({.to = to});
  }
  if (after_naming) after_naming();
}

void Disk::Restart(Loss loss) {
  halted_ = false;
  if (loss != Loss::kNothing) {
    for (const Descriptor& file : unsynced_data_ | std::views::values) {
      if (ftruncate(file.get(), 0) != 0) FailSystem("truncate", "a file");
    }
    for (const Change& change : unsynced_names_ | std::views::reverse) {
      if (loss == Loss::kAll || (loss == Loss::kDataAndNames && !change.to.empty())) Undo(change);
    }
    SyncAll();
  }
  const std::string tag = ProcessTag();
  for (const Path& folder : {root_ / "store/holds", root_ / "store/tmp"}) {
    if (!Inspect(folder)) continue;
    for (std::string name : ListFolder(folder)) {
      if (!name.contains(tag)) continue;
      const Path path = folder / name;
      std::filesystem::rename(path, folder / name.replace(name.find(tag), tag.size(), kNoProcess));
    }
  }
}

void Disk::SyncAll() {
  unsynced_data_.clear();
  unsynced_names_.clear();
}

// The destructors of a process that has "crashed" still run, and must find nothing to complain of.
void Disk::Begin(Call call, const Path& path) const {
  if (std::uncaught_exceptions() > 0) return;
  if (before && !halted_) before(call, path);
  if (halted_) FailSystem("reach", "the disk", EIO);
}

// NOLINTNEXTLINE(misc-no-recursion): a workspace is two folders deep at most.
bool Disk::Erase(const Path& path) {
  const std::optional<struct stat> status = Inspect(path);
  if (status && S_ISDIR(status->st_mode)) {
    for (const std::string& name : ListFolder(path)) Erase(path / name);
    rmdir(path.c_str());
    return true;
  }
  std::optional<File> lost = OpenIfPresent(path);
  if (!FileSystem::Remove(path)) return false;
  Changed(path);
  const std::scoped_lock lock(mutex_);
  if (!unsynced_names_.empty() && unsynced_names_.back().to == path &&
      unsynced_names_.back().from.empty()) {
    unsynced_names_.pop_back();  // The disk never heard of it.
  } else {
    unsynced_names_.push_back({.from = path, .lost = std::move(lost)});
  }
  return true;
}

void Disk::Undo(const Change& change) const {
  if (change.from.empty()) {
    remove_all(change.to);
    return;
  }
  create_directories(change.from.parent_path());
  if (!change.to.empty() && Inspect(change.to)) std::filesystem::rename(change.to, change.from);
  if (!change.lost || Inspect(change.lost->path())) return;
  const Path& path = change.lost->path();
  create_directories(path.parent_path());
  for (const Path& other : Tree(root_)) {
    if (Inspect(other).value().st_ino == change.lost->Version().inode) {
      create_hard_link(other, path);
      return;
    }
  }
  const std::string content = ContentOf(*change.lost);
  Real().Write(Real().Create(path), 0, std::as_bytes(std::span(content)));
}

uint64_t Disk::BytesUsed() const {
  std::set<ino_t> seen;
  uint64_t bytes = 0;
  for (const Path& path : Tree(root_)) {
    const std::optional<struct stat> status = Inspect(path);
    if (status && S_ISREG(status->st_mode) && seen.insert(status->st_ino).second) {
      bytes += status->st_size;
    }
  }
  return bytes;
}

File NfsClient::Open(const Path& path, bool /*direct*/) {
  const std::scoped_lock lock(mutex_);
  const Path folder = path.parent_path();
  if (folders_[folder].missing.contains(path)) FailSystem("open", path.native(), ENOENT);
  // The server refuses the handle of a deleted file, and the client then looks the name up again.
  struct stat status{};
  if (const auto known = folders_[folder].files.find(path);
      known != folders_[folder].files.end() && fstat(known->second.descriptor(), &status) == 0 &&
      status.st_nlink > 0) {
    return Duplicate(known->second);
  }
  try {
    File file = Disk::Open(path, /*direct=*/false);
    folders_[folder].files.insert_or_assign(path, Duplicate(file));
    return file;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kNotFound) folders_[folder].missing.insert(path);
    throw;
  }
}

std::vector<std::string> NfsClient::List(const Path& folder) {
  const std::scoped_lock lock(mutex_);
  if (!folders_[folder].listing) {
    std::vector<std::string> names = Disk::List(folder);
    folders_[folder].listing = std::move(names);
  }
  return folders_[folder].listing.value();
}

void NfsClient::Changed(const Path& path) {
  const std::scoped_lock lock(mutex_);
  folders_.erase(path.parent_path());
}

}  // namespace shardd
