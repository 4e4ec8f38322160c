#include "shardd/checkpoint/checkpoint.h"

#include "shardd/checkpoint/folder.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

struct ShardedCheckpoint : testing::Test {
  testing::AssertionResult IsRefused(ErrorCode code, std::string_view words) const {
    return FailsWith(code, words, [&] { Checkpoint::Read(Folder(folder)); });
  }

  Scratch scratch;
  Weights weights = {{"a", "12"}, {"b", "345"}};
  Path folder = WriteCheckpoint(scratch / "checkpoint", weights, /*files=*/2);
};

TEST_F(ShardedCheckpoint, NeedsOnlyTheFilesOfTheModel) {
  for (const char* name : {"tokenizer.json", "optimizer.pt", "stale.safetensors"})
    WriteFile(folder / name, "{}");
  EXPECT_EQ(CheckpointFiles(Folder(folder)),
            (std::vector<std::string>{"config.json", "model-0.safetensors", "model-1.safetensors",
                                      "model.safetensors.index.json", "tokenizer.json"}));
}

TEST_F(ShardedCheckpoint, NamesAMissingFile) {
  remove(folder / "model-1.safetensors");
  EXPECT_TRUE(IsRefused(ErrorCode::kNotFound, "model-1.safetensors, which is not there"));
}

TEST_F(ShardedCheckpoint, NamesAMissingTensor) {
  WriteFile(folder / "model-1.safetensors", SafetensorsOf({{"c", "6"}}));
  EXPECT_TRUE(IsRefused(ErrorCode::kNotFound, "tensor b is missing from model-1.safetensors"));
}

TEST_F(ShardedCheckpoint, RefusesAFileNameThatAManifestCannotHold) {
  WriteFile(folder / "LICENSE\xff", "");
  EXPECT_TRUE(IsRefused(ErrorCode::kInvalid, "not valid UTF-8"));
}

TEST_F(ShardedCheckpoint, NeedsAConfig) {
  remove(folder / "config.json");
  EXPECT_TRUE(IsRefused(ErrorCode::kNotFound, "no config.json"));
}

TEST_F(ShardedCheckpoint, RefusesATensorInTwoFilesWhenNoIndexDecides) {
  remove(folder / "model.safetensors.index.json");
  WriteFile(folder / "model-2.safetensors", SafetensorsOf({{"a", "00"}}));
  EXPECT_TRUE(IsRefused(ErrorCode::kInvalid, "tensor a is in both"));
}

TEST_F(ShardedCheckpoint, RefusesAnIndexThatPointsOutsideItsFolder) {
  WriteFile(scratch / "outside.safetensors", SafetensorsOf(weights));
  WriteFile(folder / "model.safetensors.index.json",
            R"({"weight_map":{"a":"../outside.safetensors"}})");
  EXPECT_TRUE(IsRefused(ErrorCode::kNotFound, "which is not there"));
}

TEST_F(ShardedCheckpoint, IsReadInPlaceUntilAFileChanges) {
  const auto model = Model::InFolder(folder);
  EXPECT_EQ(ReadWeights(*model), weights);
  WriteFile(folder / "model-1.safetensors", SafetensorsOf({{"b", "3456"}}));
  EXPECT_TRUE(
      FailsWith(ErrorCode::kCorrupt, "changed while it was in use", [&] { ReadWeights(*model); }));
  EXPECT_NE(Model::InFolder(folder)->id(), model->id());
}

}  // namespace
}  // namespace shardd
