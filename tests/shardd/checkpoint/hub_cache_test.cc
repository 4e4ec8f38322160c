#include "shardd/checkpoint/hub_cache.h"

#include <gtest/gtest.h>

#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

class HubCache : public testing::Test {
 protected:
  Path AddSnapshot(const std::string& commit) const {
    Path folder = repository_ / "snapshots" / commit;
    create_directories(folder);
    return folder;
  }

  static std::string CommitAt(const Path& folder, const std::string& revision = "") {
    return SnapshotAt(folder, revision).value_or(HubSnapshot{}).commit;
  }

  const Scratch scratch_;
  const Path repository_ = scratch_ / "hub/models--lab--tiny";
  const std::string first_ = std::string(40, 'a');
  const std::string second_ = std::string(40, 'b');
  const std::string hash_ = std::string(64, 'c');
};

TEST_F(HubCache, ARepositoryMeansItsOnlySnapshotOrItsMainBranch) {
  const Path folder = AddSnapshot(first_);
  const HubSnapshot snapshot = SnapshotAt(repository_, "").value_or(HubSnapshot{});
  EXPECT_EQ(snapshot.folder, canonical(folder));
  EXPECT_EQ(snapshot.id, "lab/tiny");

  AddSnapshot(second_);
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "--revision", [&] { CommitAt(repository_); }));
  WriteFile(repository_ / "refs/main", second_ + "\n");
  EXPECT_EQ(CommitAt(repository_), second_);
  EXPECT_EQ(CommitAt(repository_, first_), first_);
}

TEST_F(HubCache, ASnapshotIsNotTakenForAnotherRevision) {
  const Path folder = AddSnapshot(first_);
  AddSnapshot(second_);
  WriteFile(repository_ / "refs/main", second_);
  EXPECT_EQ(CommitAt(folder / "."), first_);
  EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "not revision main", [&] { CommitAt(folder, "main"); }));
}

TEST_F(HubCache, ARepositoryIsKnownThroughASymlinkOfEitherName) {
  AddSnapshot(first_);
  create_symlink(repository_, scratch_ / "shortcut");
  EXPECT_EQ(CommitAt(scratch_ / "shortcut"), first_);
  rename(repository_, scratch_ / "other-disk");
  create_symlink(scratch_ / "other-disk", repository_);
  EXPECT_EQ(CommitAt(repository_ / ""), first_);
}

TEST_F(HubCache, OtherFoldersAreNoSnapshots) {
  create_directories(scratch_ / "run/snapshots" / first_);
  create_directories(AddSnapshot(first_) / "splitted_model");
  EXPECT_FALSE(SnapshotAt(scratch_ / "run", ""));
  EXPECT_FALSE(SnapshotAt(scratch_ / "run/snapshots" / first_, ""));
  EXPECT_FALSE(SnapshotAt(AddSnapshot(first_) / "splitted_model", ""));
  EXPECT_FALSE(SnapshotAt(scratch_ / "absent", ""));
}

TEST_F(HubCache, NeitherARevisionNorARefLeadsOutOfItsFolder) {
  AddSnapshot(first_);
  WriteFile(repository_ / "refs/astray", "../../..");
  WriteFile(repository_ / "outside", first_);
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "astray", [&] { CommitAt(repository_, "astray"); }));
  for (const Path& revision : {Path("../outside"), repository_ / "outside"}) {
    EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "outside", [&] { CommitAt(repository_, revision); }));
  }
}

TEST_F(HubCache, ABlobIsKnownThroughAnyChainOfSymlinks) {
  const Path link = AddSnapshot(first_) / "model.safetensors";
  const Path blob = repository_ / "blobs" / hash_;
  create_symlink(Path("../../blobs") / hash_, link);
  create_symlink(link, scratch_ / "split.safetensors");
  EXPECT_FALSE(IsHubBlob(link));
  WriteFile(blob, "weights");
  EXPECT_TRUE(IsHubBlob(link));
  EXPECT_TRUE(IsHubBlob(scratch_ / "split.safetensors"));

  const Path shared = scratch_ / "hub/blobs/cc" / hash_;
  WriteFile(shared, "weights");
  remove(blob);
  create_symlink(shared, blob);
  EXPECT_FALSE(IsHubBlob(link));
  WriteFile(scratch_ / "hub/blobs/.huggingface-shared-blobs", "1\n");
  EXPECT_TRUE(IsHubBlob(link));
}

TEST_F(HubCache, FilesThatSomeoneMayRewriteAreNoBlobs) {
  const Path snapshot = AddSnapshot(first_);
  WriteFile(snapshot / "real", "weights");
  WriteFile(scratch_ / "mine/blobs" / hash_, "weights");
  create_symlink(scratch_ / "mine/blobs" / hash_, snapshot / "link");
  EXPECT_FALSE(IsHubBlob(snapshot / "real"));
  EXPECT_FALSE(IsHubBlob(snapshot / "link"));
}

}  // namespace
}  // namespace shardd
