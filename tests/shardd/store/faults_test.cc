// An import is broken at each of its calls to the file system in turn.
#include <gtest/gtest.h>

#include <map>
#include <mutex>
#include <set>

#include "shardd/base/error.h"
#include "shardd/store/import.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

enum class Fault : uint8_t {
  kFullDisk,   // One call fails.
  kPowerLoss,  // No later call happens, and what was not synced is lost.
};

class FaultyFileSystem : public FileSystem {
 public:
  FaultyFileSystem(Fault fault, int good_calls) : fault_(fault), good_calls_(good_calls) {}

  void CreateFolders(const Path& folder) override {
    const auto lock = Call();
    FileSystem::CreateFolders(folder);
  }
  File Create(const Path& path) override {
    const auto lock = Call();
    return FileSystem::Create(path);
  }
  void Write(const File& file, uint64_t offset, std::span<const std::byte> bytes) override {
    const auto lock = Call();
    FileSystem::Write(file, offset, bytes);
    unsynced_files_[file.Version().inode] = Descriptor(dup(file.descriptor()));
  }
  void Sync(const File& file) override {
    const auto lock = Call();
    unsynced_files_.erase(file.Version().inode);
    std::erase_if(unsynced_names_,
                  [&](const Path& name) { return name.parent_path() == file.path(); });
  }
  void Rename(const Path& from, const Path& to) override {
    const auto lock = Call();
    if (!exists(to)) unsynced_names_.insert(to);
    FileSystem::Rename(from, to);
  }
  void Link(const Path& from, const Path& to) override {
    const auto lock = Call();
    FileSystem::Link(from, to);
    unsynced_names_.insert(to);
  }
  void Discard(const Path& path) noexcept override {
    if (fault_ != Fault::kPowerLoss) FileSystem::Discard(path);
  }

  bool struck() const { return good_calls_ < 0; }

  void Restart() const {
    if (fault_ != Fault::kPowerLoss) return;
    for (const auto& [inode, file] : unsynced_files_) ASSERT_EQ(ftruncate(file.get(), 0), 0);
    for (const Path& name : unsynced_names_) remove(name);
  }

 private:
  std::unique_lock<std::mutex> Call() {
    std::unique_lock lock(mutex_);
    if (--good_calls_ == -1 || (struck() && fault_ == Fault::kPowerLoss)) {
      FailSystem("write", "the store", ENOSPC);
    }
    return lock;
  }

  Fault fault_;
  std::mutex mutex_;
  int good_calls_;
  std::map<uint64_t, Descriptor> unsynced_files_;
  std::set<Path> unsynced_names_;
};

struct BrokenImport : testing::TestWithParam<Fault> {
  // Returns whether the fault struck. `before` is what the name holds at first, if anything.
  bool BreakAfter(int good_calls, const Weights& before) const {
    SCOPED_TRACE(good_calls);
    const Store store(scratch / std::to_string(good_calls));
    if (!before.empty()) AddModel(store, "model", before);
    const ImportOptions options{.name = "model", .replace = !before.empty()};

    FaultyFileSystem file_system(GetParam(), good_calls);
    bool succeeded = false;
    try {
      ImportFolder(Store(store.root(), file_system), checkpoint, options);
      succeeded = true;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kExhausted) << error.what();
    }
    EXPECT_NE(succeeded, file_system.struck());
    file_system.Restart();

    const Weights after = Content(store);
    EXPECT_TRUE(after == weights || (after == before && !succeeded));
    ImportFolder(store, checkpoint, options);
    EXPECT_TRUE(Content(store) == weights);
    return file_system.struck();
  }

  static Weights Content(const Store& store) {
    const std::optional<Digest> id = store.Resolve("model");
    return id ? ReadWeights(*Model::InStore(store, *id)) : Weights();
  }

  int CountCalls(const Weights& before) const {
    int calls = 0;
    while (BreakAfter(calls, before)) ++calls;
    return calls;
  }

  Scratch scratch;
  Weights weights = RandomWeights(1, /*layers=*/2, 20'000);
  Path checkpoint = WriteCheckpoint(scratch / "checkpoint", weights);
};

TEST_P(BrokenImport, LeavesTheModelWholeOrAbsent) { EXPECT_GT(CountCalls({}), 20); }

TEST_P(BrokenImport, LeavesTheOldModelOrTheNew) {
  EXPECT_GT(CountCalls(RandomWeights(2, 1, 100)), 20);
}

INSTANTIATE_TEST_SUITE_P(By, BrokenImport, testing::Values(Fault::kFullDisk, Fault::kPowerLoss),
                         [](const auto& info) {
                           return info.param == Fault::kFullDisk ? "FullDisk" : "PowerLoss";
                         });

}  // namespace
}  // namespace shardd
