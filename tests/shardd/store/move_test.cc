#include "shardd/store/move_record.h"
#include "tests/shardd/store/lab.h"

namespace shardd {
namespace {

struct Moving : LabTest {
  static constexpr uint64_t kWeightBytes = 300'000;

  Moving() { store.Create(); }

  Path FileNumber(int number) const { return source / std::format("model-{}.safetensors", number); }
  v1::ImportReport Move() const {
    return Import(source, {.name = "model", .mode = ImportMode::kMove});
  }

  // Does `work` just before the move deletes a file.
  void BeforeDeleting(int number, const std::function<void()>& work) {
    disk.before = [file = FileNumber(number), work](Call call, const Path& path) {
      if (call == Call::kChange && path == file) work();
    };
  }
  void KillBeforeDeleting(int number) {
    BeforeDeleting(number, [&] { disk.Halt(); });
    EXPECT_THROW(Move(), Error);
    disk.before = nullptr;
    disk.Restart(Loss::kNothing);
  }

  // Each of the three files has two large tensors.
  Weights weights = RandomWeights(1, /*layers=*/6, kWeightBytes);
  Path source = Source(weights, /*files=*/3);
  Snapshot files = SnapshotOf(source);
};

TEST_F(Moving, NeedsRoomForJustOneMoreFile) {
  disk.can_link = false;
  disk.LimitRoom(file_size(FileNumber(0)) + 150'000);
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "it would fit with --mode move",
                        [&] { Import(source, {.name = "model"}); }));
  EXPECT_EQ(CountObjects(), 0U);
  const v1::ImportReport report = Move();
  EXPECT_EQ(report.bytes_copied(), report.model().bytes());
  EXPECT_EQ(report.files_deleted_size(), 3);
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, NeedsNextToNoRoomOnOneFileSystem) {
  disk.LimitRoom(100'000);
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "it would fit with --mode link or --mode move",
                        [&] { Import(source, {.name = "model"}); }));
  const v1::ImportReport report = Move();
  EXPECT_EQ(report.bytes_moved(), report.model().bytes());
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, IsRefusedBeforeItDeletesAnything) {
  disk.can_link = false;
  Add("model", RandomWeights(2, 1, 100));
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "--replace", [&] { Move(); }));
  names.Remove("model", {});
  disk.LimitRoom(kWeightBytes);
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "no mode would fit", [&] { Move(); }));
  EXPECT_TRUE(SnapshotOf(source) == files);
  EXPECT_TRUE(ListMoves(store).empty());
}

TEST_F(Moving, LeavesASymlinkAndItsTarget) {
  const Path target = *this / "target";
  std::filesystem::rename(FileNumber(1), target);
  create_symlink(target, FileNumber(1));
  const v1::ImportReport report = Move();
  EXPECT_EQ(report.files_deleted_size(), 2);
  EXPECT_EQ(report.files_kept().at(0), FileNumber(1).native() + ": it is a symlink");
  EXPECT_TRUE(ReadFile(FileNumber(1)) == files[FileNumber(1)]);
  WriteFile(target, "rewritten");
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, CopiesAFileThatHasOrGainsAnotherLink) {
  create_hard_link(FileNumber(0), *this / "early");
  BeforeDeleting(0, [&] { create_hard_link(FileNumber(2), *this / "late"); });
  EXPECT_EQ(Move().files_deleted_size(), 3);
  WriteFile(*this / "early", "rewritten");
  WriteFile(*this / "late", "rewritten");
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, ReliesOnNoLinkThatTheStoreHasAlready) {
  const Path linked = Source(weights);
  Import(linked, {.name = "linked", .mode = ImportMode::kLink});
  EXPECT_EQ(Move().bytes_deduplicated(), 0U);
  WriteFile(linked / "model.safetensors", "rewritten");
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, StopsAtAFileThatChangesMeanwhile) {
  for (const bool by_link : {false, true}) {
    for (const uint64_t place : {uint64_t{30}, kWeightBytes}) {  // The header, and a tensor.
      disk.can_link = by_link;
      BeforeDeleting(0, [&] { FlipByte(FileNumber(1), place); });
      EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, FileNumber(1).native(), [&] { Move(); }));
      disk.before = nullptr;
      EXPECT_TRUE(names.List().empty());
      Undo(source);
      FlipByte(FileNumber(1), place);
      EXPECT_TRUE(SnapshotOf(source) == files);
    }
  }
}

TEST_F(Moving, KeepsAFileWhoseCopyDoesNotReadBack) {
  disk.can_link = false;
  Path last;
  disk.before = [&](Call call, const Path& path) {
    if (call != Call::kName || path.parent_path().parent_path().filename() != "objects") return;
    if (!last.empty() && file_size(last) > kWeightBytes) FlipByte(last, kWeightBytes);
    last = path;
  };
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "fails its checksum", [&] { Move(); }));
  disk.before = nullptr;
  Move();
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Moving, MustBeFinishedOrUndoneOnceBegun) {
  KillBeforeDeleting(1);
  EXPECT_EQ(Collect().unfinished_moves().at(0), source);
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "--undo", [&] { Import(source, {.name = "model"}); }));
  EXPECT_EQ(Move().files_deleted_size(), 3);
  EXPECT_TRUE(Holds("model", weights));
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "shardctl export", [&] { Undo(source); }));
}

TEST_F(Moving, IsUndoneWithEachFilesMode) {
  permissions(FileNumber(0), std::filesystem::perms::owner_read);
  KillBeforeDeleting(2);
  Undo(source);
  EXPECT_TRUE(SnapshotOf(source) == files);
  EXPECT_EQ(status(FileNumber(0)).permissions(), std::filesystem::perms::owner_read);
}

TEST_F(Moving, IsUndoneAsFarAsItCanBe) {
  KillBeforeDeleting(2);
  FlipByte(store.PathOf(Digest::FromBytes(ListMoves(store).at(0).files(0).whole())), kWeightBytes);
  EXPECT_TRUE(
      FailsWith(ErrorCode::kCorrupt, "model-0.safetensors cannot be", [&] { Undo(source); }));
  files.erase(FileNumber(0));
  EXPECT_TRUE(SnapshotOf(source) == files);
  EXPECT_EQ(ListMoves(store).size(), 1U);
}

TEST_F(Moving, StaysUndoableIfItWasUndoneWhileItRan) {
  disk.can_link = false;
  disk.before = [&](Call call, const Path& path) {
    if (call != Call::kChange) return;
    if (path == FileNumber(0)) Undo(source);
    if (path == FileNumber(2)) disk.Halt();
  };
  EXPECT_THROW(Move(), Error);
  disk.before = nullptr;
  disk.Restart(Loss::kDataAndNames);
  Collect();
  Undo(source);
  EXPECT_TRUE(SnapshotOf(source) == files);
}

TEST_F(Moving, SyncsARecordThatItFindsBeforeItDeletesOnItsWord) {
  disk.SyncAll();
  disk.before = [&](Call call, const Path& path) {
    if (call == Call::kGrow && path == store.root() / Store::kMoves) disk.Halt();
  };
  EXPECT_THROW(Move(), Error);
  disk.Restart(Loss::kNothing);
  KillBeforeDeleting(1);
  disk.Restart(Loss::kDataAndNames);
  Undo(source);
  EXPECT_TRUE(SnapshotOf(source) == files);
}

}  // namespace
}  // namespace shardd
