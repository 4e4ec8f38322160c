#include "shardd/checkpoint/checkpoint.h"

#include "shardd/checkpoint/folder.h"
#include "shardd/checkpoint/weight_index.h"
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

TEST_F(ShardedCheckpoint, LetsTheIndexChooseAmongCopiesAndNotesTheFileThatLost) {
  WriteFile(folder / "model-1.safetensors", SafetensorsOf({{"a", "stale"}, {"b", "345"}}));
  const Checkpoint checkpoint = Checkpoint::Read(Folder(folder));
  EXPECT_EQ(checkpoint.FileOf(checkpoint.manifest.tensors.at(0)), "model-0.safetensors");
  EXPECT_EQ(checkpoint.partly_used, std::set<std::string>{"model-1.safetensors"});
}

TEST_F(ShardedCheckpoint, RefusesAnIndexThatContradictsItself) {
  WriteFile(folder / "model.safetensors.index.json",
            R"({"weight_map":{"a":"model-0.safetensors","a":"model-1.safetensors"}})");
  EXPECT_TRUE(IsRefused(ErrorCode::kInvalid, "puts tensor a in two files"));
}

TEST_F(ShardedCheckpoint, ReadsJsonThatWasSavedOnWindows) {
  WriteFile(folder / "config.json", "\xef\xbb\xbf{\r\n}");
  const Path index = folder / "model.safetensors.index.json";
  WriteFile(index, "\xef\xbb\xbf\r\n" + ReadFile(index) + "\r\n");
  EXPECT_EQ(Checkpoint::Read(Folder(folder)).small_files.at("config.json"), "{\r\n}");
}

TEST_F(ShardedCheckpoint, TakesAllOfItsSmallFilesFromElsewhereWhenTold) {
  WriteFile(folder / "vocab.txt", "stale");
  WriteFile(scratch / "other/config.json", R"({"hidden_size":3})");
  const Folder other(scratch / "other");
  EXPECT_EQ(Checkpoint::Read(Folder(folder), &other).small_files,
            (std::map<std::string, std::string>{{"config.json", R"({"hidden_size":3})"}}));
  WriteFile(scratch / "other/config.json", R"({"hidden_size":4096})");
  const Folder wrong(scratch / "other");
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "another model's",
                        [&] { Checkpoint::Read(Folder(folder), &wrong); }));
}

TEST_F(ShardedCheckpoint, RefusesMoreTensorsThanTheLimit) {
  std::string index = R"({"weight_map":{"":"f")";
  for (size_t i = 0; i < kMostTensors; ++i) index.append(",\"" + std::to_string(i) + R"(":"f")");
  WriteFile(folder / "model.safetensors.index.json", index + "}}");
  EXPECT_TRUE(IsRefused(ErrorCode::kExhausted, "over 2000000 tensors"));
}

TEST(CheckpointFiles, DoesNotTakeASmallAddOnForTheModel) {
  const Scratch scratch;
  WriteFile(scratch / "model/config.json", "{}");
  WriteFile(scratch / "model/pytorch_model.bin", std::string(1000, 'x'));
  WriteFile(scratch / "model/value_head.safetensors", "small");
  EXPECT_EQ(CheckpointFiles(Folder(scratch / "model")).back(), "pytorch_model.bin");
}

using Names = std::vector<std::string>;

// The files that are chosen among `names`. `indexes` gives the files that each index lists.
Names Chosen(const Names& names, const std::map<std::string, Names>& indexes = {}) {
  const Scratch scratch;
  WriteFile(scratch / "model/config.json", "{}");
  for (const std::string& name : names) WriteFile(scratch / "model" / name, "");
  for (const auto& [name, files] : indexes) {
    std::string map;
    for (const std::string& file : files) map += std::format(R"(,"{0}":"{0}")", file);
    WriteFile(scratch / "model" / name, R"({"weight_map":{)" + map.substr(1) + "}}");
  }
  Names chosen = CheckpointFiles(Folder(scratch / "model"));
  std::erase(chosen, "config.json");
  return chosen;
}

TEST(CheckpointFiles, PassesOverStraysAndSecondCopies) {
  EXPECT_EQ(Chosen({"w.safetensors", "adapter_model.safetensors", "adapter_config.json",
                    "optimizer.safetensors", "consolidated.safetensors", "pytorch_model.bin",
                    "training_args.bin", "._w.safetensors", "modeling_w.py"}),
            (Names{"modeling_w.py", "w.safetensors"}));
  EXPECT_EQ(Chosen({"pytorch_model.bin", "adapter_model.safetensors", "consolidated.safetensors"}),
            Names{"pytorch_model.bin"});
  EXPECT_EQ(Chosen({"consolidated.safetensors"}), Names{"consolidated.safetensors"});
}

TEST(CheckpointFiles, FollowsTheIndexWhoseFilesAreThere) {
  EXPECT_EQ(Chosen({"a.bin"}, {{"model.safetensors.index.json", {"a.safetensors"}},
                               {"pytorch_model.bin.index.json", {"a.bin"}}}),
            (Names{"a.bin", "pytorch_model.bin.index.json"}));
  EXPECT_EQ(Chosen({"a", "b.safetensors"}, {{"model.safetensors.index.fp16.json", {"./a"}}}),
            (Names{"a", "model.safetensors.index.fp16.json"}));
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "rename the one to use", [] {
    Chosen({"a", "b"}, {{"a.safetensors.index.json", {"a"}}, {"b.safetensors.index.json", {"b"}}});
  }));
}

TEST(CheckpointFiles, PrefersTheSingleFileUnlessTheIndexAddsToIt) {
  const Names files = {"model.safetensors", "mtp.safetensors"};
  EXPECT_EQ(Chosen(files, {{"model.safetensors.index.json", {"mtp.safetensors"}}}),
            Names{"model.safetensors"});
  EXPECT_EQ(Chosen(files, {{"model.safetensors.index.json", files}}).size(), 3U);
}

TEST(CheckpointFiles, NoticesAGapInNumberedFilesWithoutAnIndex) {
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "only 2 of the 3 files w-*-of-003.safetensors",
                        [] { Chosen({"w-001-of-003.safetensors", "w-003-of-003.safetensors"}); }));
}

TEST(CheckpointFiles, SaysWhatAFolderHoldsInPlaceOfAModel) {
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "is GGUF", [] { Chosen({"q4.gguf"}); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "is an adapter",
                        [] { Chosen({"adapter_model.safetensors"}); }));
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
