// File systems over real files that behave as a disk and a NAS can at their worst.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "shardd/base/file_system.h"

namespace shardd {

enum class Call : uint8_t {
  kLook,    // It changes nothing.
  kChange,  // It needs no room.
  kGrow,
  kName,  // A rename or a link.
};

// What a crash takes with it, of all that was not synced.
enum class Loss : uint8_t {
  kNothing,
  kData,
  kDataAndNames,  // Deletions stay done.
  kAll,
};

// Shows every call to hooks, which may throw, and remembers what is not yet synced. It leaves the
// real disk to sync when it likes. A rename is atomic: syncing either folder makes it durable.
class Disk : public FileSystem {
 public:
  // All of its files lie below `root`.
  explicit Disk(Path root) : root_(std::move(root)) {}

  using FileSystem::CreateFolders;
  using FileSystem::Open;

  File Open(const Path& path, bool direct) override;
  std::vector<std::string> List(const Path& folder) override;
  uint64_t FreeSpace(const Path& folder) override;
  void CreateFolders(const Path& folder, mode_t mode) override;
  File Create(const Path& path) override;
  void Write(const File& file, uint64_t offset, std::span<const std::byte> bytes) override;
  void Clone(const File& from, const File& to) override;
  void Sync(const File& file) override;
  void Permit(const Path& path, gid_t group, mode_t mode) override;
  void Touch(const Path& path) override;
  bool Remove(const Path& file) override;
  void Discard(const Path& path) noexcept override;

  // No call has any effect from now until Restart.
  void Halt() { halted_ = true; }
  // Also makes every hold and workspace look like a dead process's.
  void Restart(Loss loss);
  void SyncAll();
  // Leaves this many bytes free.
  void LimitRoom(uint64_t bytes) { capacity_ = BytesUsed() + bytes; }

  std::function<void(Call, const Path&)> before;
  std::function<void()> after_naming;
  bool can_link = true;  // From outside a store into it.
  bool can_reflink = false;

 protected:
  void TryToRename(const Path& from, const Path& to) override;
  void TryToLink(const Path& from, const Path& to) override;
  // Hears of each path whose folder this has changed.
  virtual void Changed(const Path& /*path*/) {}

 private:
  // A name that was made has only `to`, and one that was removed only `from`.
  struct Change {
    Path from;
    Path to;
    std::optional<File> lost;  // The file that was removed or replaced.
  };

  void Begin(Call call, const Path& path) const;
  bool Erase(const Path& path);
  void Undo(const Change& change) const;
  uint64_t BytesUsed() const;

  Path root_;
  std::atomic<bool> halted_ = false;
  std::optional<uint64_t> capacity_;
  std::mutex mutex_;
  std::vector<Change> unsynced_names_;
  std::map<uint64_t, Descriptor> unsynced_data_;  // By inode.
};

// One host's view of a NAS. What it has learned of a folder stays cached until it changes that
// folder itself: listings, missing names, and which file a name leads to.
class NfsClient : public Disk {
 public:
  using Disk::Disk;
  using Disk::Open;

  File Open(const Path& path, bool direct) override;
  std::vector<std::string> List(const Path& folder) override;

 protected:
  void Changed(const Path& path) override;

 private:
  struct Cache {
    std::optional<std::vector<std::string>> listing;
    std::set<Path> missing;
    std::map<Path, File> files;
  };

  std::recursive_mutex mutex_;
  std::map<Path, Cache> folders_;
};

}  // namespace shardd
