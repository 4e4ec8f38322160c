#include "shardd/store/import.h"

#include <algorithm>

#include "shardd/base/parallel.h"
#include "shardd/cache/index.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

struct Import : testing::Test {
  static constexpr uint64_t kWeightBytes = 1'100'000;
  static constexpr uint64_t kLayerBytes = kWeightBytes + 1001;

  ImportReport Add(const std::string& name, const Weights& content, int files = 1,
                   bool replace = false) const {
    return ImportFolder(store, WriteCheckpoint(scratch / RandomName(), content, files),
                        {.name = name, .replace = replace});
  }
  std::shared_ptr<const Model> Open(const std::string& name) const {
    return Model::InStore(store, store.Resolve(name).value());
  }
  bool Holds(const std::string& name, const Weights& content) const {
    return ReadWeights(*Open(name)) == content;
  }

  Weights Tuned() const {
    Weights tuned = weights;
    tuned["layers.1.weight"][0] ^= 1;
    return tuned;
  }

  Scratch scratch;
  Store store{scratch / "store"};
  Weights weights = RandomWeights(1, /*layers=*/3, kWeightBytes);
};

TEST_F(Import, StoresEachShardAsASafetensorsFile) {
  const ImportReport report = Add("lab/model", weights);
  EXPECT_EQ(report.bytes_stored, 3 * kLayerBytes);
  EXPECT_EQ(report.model.shards, 3U);
  EXPECT_EQ(store.Names(), std::vector<std::string>{"lab/model"});
  EXPECT_TRUE(Holds("lab/model", weights));
  EXPECT_TRUE(is_empty(store.temporary_folder()));

  const auto model = Open("lab/model");
  for (const Tensor& tensor : model->manifest().tensors) {
    const File file = File::Open(model->PathOf(tensor));
    const auto read = [&](uint64_t offset, size_t length) { return file.Read(offset, length); };
    EXPECT_TRUE(std::ranges::contains(ReadSafetensorsHeader(file.Version().size, read),
                                      static_cast<const TensorEntry&>(tensor)));
    EXPECT_EQ(tensor.digest, Digest::Of(weights.at(tensor.name)));
  }
}

TEST_F(Import, StoresAReshardedCopyOnce) {
  Add("sharded", weights, /*files=*/4);
  EXPECT_TRUE(Holds("sharded", weights));
  const ImportReport report = Add("single", weights);
  EXPECT_EQ(report.bytes_stored, 0U);
  EXPECT_EQ(report.bytes_deduplicated, 3 * kLayerBytes);
  EXPECT_TRUE(Holds("single", weights));
}

TEST_F(Import, StoresOnlyTheLayersThatAFineTuneChanged) {
  Add("base", weights);
  EXPECT_EQ(Add("tuned", Tuned()).bytes_stored, kLayerBytes);
  EXPECT_TRUE(Holds("base", weights));
  EXPECT_TRUE(Holds("tuned", Tuned()));
}

TEST_F(Import, KeepsEmptyTensors) {
  const Weights sparse = {{"empty.weight", ""}, {"layers.0.a", ""}, {"layers.0.b", "x"}};
  Add("model", sparse);
  EXPECT_TRUE(Holds("model", sparse));
}

TEST_F(Import, MovesANameOnlyWhenToldTo) {
  Add("model", weights);
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "--replace", [&] { Add("model", Tuned()); }));
  EXPECT_TRUE(Holds("model", weights));
  // The refused import left nothing to reuse.
  EXPECT_EQ(Add("model", Tuned(), 1, /*replace=*/true).bytes_stored, kLayerBytes);
  EXPECT_TRUE(Holds("model", Tuned()));
}

TEST_F(Import, RepairsEachKindOfObject) {
  Add("model", weights);
  const Manifest manifest = Open("model")->manifest();
  const Digest& shard = manifest.tensors.back().object;
  for (const Digest& object : {shard, manifest.checksums, manifest.files[0].object}) {
    const Path path = store.PathOf(object);
    for (const bool truncate : {false, true}) {
      const uint64_t last = file_size(path) - 1;
      truncate ? resize_file(path, last) : FlipByte(path, last);
      EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, object.Hex(), [&] { Holds("model", weights); }));
      EXPECT_EQ(Add("model", weights).bytes_stored, object == shard ? kLayerBytes : 0);
      EXPECT_TRUE(Holds("model", weights));
    }
  }
}

TEST_F(Import, LetsExactlyOneOfTwoRivalsTakeAName) {
  const std::vector<Weights> rivals = {weights, Tuned()};
  std::vector<int> won(2);
  ForEachInParallel(2, 2, [&](size_t i) {
    won[i] =
        FailsWith(ErrorCode::kExists, "already names", [&] { Add("model", rivals[i]); }) ? 0 : 1;
  });
  ASSERT_EQ(won[0] + won[1], 1);
  EXPECT_TRUE(Holds("model", rivals[won[1]]));
}

TEST_F(Import, StopsWhenItsListenerThrows) {
  const ImportOptions options{
      .name = "model", .listener = [](const Progress&) { Fail(ErrorCode::kUnavailable, "stop"); }};
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "stop", [&] {
    ImportFolder(store, WriteCheckpoint(scratch / "source", weights), options);
  }));
  EXPECT_TRUE(store.Names().empty());
  EXPECT_TRUE(is_empty(store.temporary_folder()));
}

TEST_F(Import, RefusesAFolderThatIsNotAStore) {
  WriteFile(store.root() / "thesis.tex", "");
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "is not a store", [&] { Add("model", weights); }));
}

TEST_F(Import, RefusesAPathThatCannotBeAStore) {
  WriteFile(scratch / "file", "");
  EXPECT_TRUE(
      FailsWith(ErrorCode::kInvalid, "not a folder", [&] { Store(scratch / "file").Id(); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "UTF-8", [&] { Store(scratch / "\xff").Id(); }));
}

TEST_F(Import, RefusesANewerStore) {
  WriteFile(store.root() / "store.json", R"({"format": 2, "id": "x"})");
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "upgrade", [&] { Add("model", weights); }));
}

TEST_F(Import, IsFoundByAnIndexThatWasDeleted) {
  Add("model", weights);
  const auto model = Open("model");
  const auto tensors = model->manifest().TensorsOf(model->manifest().shards[1]);
  for (int round = 0; round < 2; ++round) {
    remove_all(scratch / "index");
    Index index(store, scratch / "index");
    EXPECT_FALSE(index.FindShard(DigestOf(tensors)).has_value());
    EXPECT_EQ(index.Refresh().at(0).bytes, 3 * kLayerBytes);
    EXPECT_TRUE(std::ranges::equal(index.FindShard(DigestOf(tensors)).value(), tensors));
  }
}

TEST_F(Import, IsListedBesideADamagedModel) {
  FlipByte(store.root() / "manifests" / Add("damaged", weights).model.id.Hex(), 0);
  Add("sound", Tuned());
  const std::vector<ModelSummary> models = Index(store, std::nullopt).Refresh();
  ASSERT_EQ(models.size(), 2U);
  EXPECT_TRUE(models[0].problem.contains("does not match its SHA-256"));
  EXPECT_EQ(models[1].problem, "");
}

}  // namespace
}  // namespace shardd
