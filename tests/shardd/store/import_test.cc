#include <algorithm>
#include <random>

#include "shardd/base/parallel.h"
#include "shardd/cache/listing.h"
#include "shardd/store/verify.h"
#include "tests/shardd/store/lab.h"

namespace shardd {
namespace {

struct Importing : LabTest {
  static constexpr uint64_t kWeightBytes = 600'000;
  static constexpr uint64_t kLayerBytes = kWeightBytes + 1001;

  Weights Tuned() const {
    Weights tuned = weights;
    tuned["layers.1.weight"][0] ^= 1;
    return tuned;
  }

  Weights weights = RandomWeights(1, /*layers=*/3, kWeightBytes);
};

TEST_F(Importing, StoresEachShardAsASafetensorsFile) {
  const v1::ImportReport report = Add("lab/model", weights);
  EXPECT_EQ(report.bytes_copied(), 3 * kLayerBytes);
  EXPECT_EQ(report.bytes_stored(), 3 * (kPageBytes + kLayerBytes));
  EXPECT_EQ(report.model().shards(), 3U);
  EXPECT_EQ(names.List(), std::vector<std::string>{"lab/model"});
  EXPECT_TRUE(Holds("lab/model", weights));
  EXPECT_TRUE(is_empty(store.root() / Store::kTemporary));

  for (const Tensor& tensor : ManifestOf("lab/model").tensors) {
    const File file = store.OpenObject(tensor.object);
    const auto read = [&](uint64_t offset, size_t length) { return file.Read(offset, length); };
    EXPECT_TRUE(std::ranges::contains(ReadSafetensorsHeader(file.Version().size, read),
                                      static_cast<const TensorEntry&>(tensor)));
    EXPECT_EQ(tensor.digest, Digest::Of(weights.at(tensor.name)));
  }
}

TEST_F(Importing, StoresAReshardedCopyOnce) {
  Add("sharded", weights, /*files=*/4);
  EXPECT_TRUE(Holds("sharded", weights));
  const v1::ImportReport report = Add("single", weights);
  EXPECT_EQ(report.bytes_stored(), 0U);
  EXPECT_EQ(report.bytes_deduplicated(), 3 * kLayerBytes);
  EXPECT_TRUE(Holds("single", weights));
}

TEST_F(Importing, StoresOnlyTheLayersThatAFineTuneChanged) {
  Add("base", weights);
  EXPECT_EQ(Add("tuned", Tuned()).bytes_copied(), kLayerBytes);
  EXPECT_TRUE(Holds("base", weights));
  EXPECT_TRUE(Holds("tuned", Tuned()));
}

TEST_F(Importing, StoresOnlyTheAttentionThatAFineTuneChanged) {
  const auto with_attention = [&](uint64_t seed) {
    for (const int layer : {0, 1, 2}) {
      weights[std::format("layers.{}.attention", layer)] = RandomBytes(seed + layer, 70'000);
    }
    return weights;
  };
  Add("base", with_attention(10));
  EXPECT_EQ(Add("tuned", with_attention(20)).bytes_deduplicated(), 3 * kWeightBytes);
  EXPECT_TRUE(Holds("tuned", weights));
}

TEST_F(Importing, StoresTiedTensorsOnce) {
  weights["embed.weight"] = weights["head.weight"] = RandomBytes(2, kWeightBytes);
  EXPECT_EQ(Add("model", weights).bytes_deduplicated(), kWeightBytes);
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Importing, ReliesOnAPlainLinkOnlyWhenToldTo) {
  const Path source = Source(weights);
  const Path file = source / "model.safetensors";
  EXPECT_EQ(Import(source, {.name = "linked", .mode = ImportMode::kLink}).bytes_linked(),
            3 * kLayerBytes);
  EXPECT_EQ(Import(source, {.name = "default"}).bytes_copied(), 3 * kLayerBytes);
  FlipByte(file, kWeightBytes);
  EXPECT_TRUE(Holds("default", weights));
  EXPECT_THROW(WeightsOf(store, "linked"), Error);
  EXPECT_TRUE(ProblemsOf("linked").contains(file.native()));
}

TEST_F(Importing, TakesAReflinkByDefault) {
  disk.can_reflink = true;
  const Path source = Source(weights);
  EXPECT_EQ(Import(source, {.name = "model"}).bytes_linked(), 3 * kLayerBytes);
  WriteFile(source / "model.safetensors", "rewritten");
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Importing, NamesTheModesThatWorkWhereALinkDoesNot) {
  disk.can_link = false;
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "use --mode copy or move", [&] {
    Import(Source(weights), {.name = "model", .mode = ImportMode::kLink});
  }));
}

TEST_F(Importing, NeedsRoomOnlyForWhatIsNew) {
  Add("base", weights);
  const Path source = Source(Tuned());
  disk.LimitRoom(kLayerBytes + 100'000);
  Import(source, {.name = "tuned"});
  EXPECT_TRUE(Holds("tuned", Tuned()));
}

TEST_F(Importing, MakesNoStoreInADryRun) {
  const Path source = Source(weights);
  EXPECT_EQ(Import(source, {.name = "model", .dry_run = true}).bytes_copied(), 3 * kLayerBytes);
  EXPECT_EQ(ListFolder(folder.path()), std::vector<std::string>{source.filename()});
}

TEST_F(Importing, KeepsEmptyTensors) {
  const Weights sparse = {{"empty.weight", ""}, {"layers.0.a", ""}, {"layers.0.b", "x"}};
  Add("model", sparse);
  EXPECT_TRUE(Holds("model", sparse));
}

TEST_F(Importing, MovesANameOnlyWhenToldTo) {
  Add("model", weights);
  const Path source = Source(Tuned());
  const Snapshot before = SnapshotOf(store.root());
  EXPECT_TRUE(
      FailsWith(ErrorCode::kExists, "--replace", [&] { Import(source, {.name = "model"}); }));
  EXPECT_TRUE(SnapshotOf(store.root()) == before);
  Import(source, {.name = "model", .replace = true});
  EXPECT_TRUE(Holds("model", Tuned()));
}

TEST_F(Importing, RepairsEachKindOfObjectForEveryModelThatSharesIt) {
  const std::vector<std::function<void(const Path&)>> damages = {
      [](const Path& path) { FlipByte(path, file_size(path) - 1); },
      [](const Path& path) { resize_file(path, file_size(path) - 1); },
      [](const Path& path) { remove(path); }};
  for (const int form : {0, 1, 2}) {
    Lab lab;
    lab.disk.can_reflink = form == 1;
    const Path source = lab.Source(weights);
    const ImportOptions options{.name = "model", .compress = form == 2};
    lab.Import(source, options);
    lab.Add("sharer", weights);
    const Manifest manifest = lab.ManifestOf("model");
    for (const Digest& object : {manifest.tensors.back().object, manifest.checksums,
                                 manifest.files[0].object, lab.names.Get("model").id}) {
      for (const auto& damage : damages) {
        damage(lab.store.PathOf(object));
        EXPECT_TRUE(lab.ProblemsOf("model").contains(object.Hex()));
        EXPECT_THROW(WeightsOf(lab.store, "model"), Error);
        lab.Import(source, options);
        EXPECT_TRUE(lab.Holds("model", weights)) << form;
        EXPECT_TRUE(lab.Holds("sharer", weights)) << form;
      }
    }
  }
}

TEST_F(Importing, IsVerifiedWithOneReadOfWhatModelsShare) {
  Add("base", weights);
  Add("tuned", Tuned());
  const auto verify = [&] { return Verify(store, names.List(), [](const Progress&) {}); };
  EXPECT_EQ(verify().bytes_read(), 4 * kLayerBytes);
  FlipByte(store.PathOf(ManifestOf("tuned").tensors[3].object), kWeightBytes);
  const v1::VerifyReport report = verify();
  EXPECT_EQ(report.models(0).problems_size(), 0);
  ASSERT_EQ(report.models(1).problems_size(), 1);
  EXPECT_TRUE(report.models(1).problems(0).contains("layers.1.weight"));
}

TEST_F(Importing, IsReadAgainWhenItsFileGoesStale) {
  Add("model", weights);
  const auto model = Model::InStore(store, names.Get("model").id);
  const Path object = store.PathOf(model->manifest().tensors[0].object);
  bool is_stale = true;
  disk.before = [&](Call, const Path& path) {
    if (path == object && std::exchange(is_stale, false)) FailSystem("read", "it", ESTALE);
  };
  EXPECT_TRUE(ReadWeights(*model) == weights);
  EXPECT_FALSE(is_stale);
}

// Sizes around each limit, with few enough contents that models have many in common.
Weights RandomLayout(std::mt19937_64& random) {
  constexpr std::array kSizes = {0, 1, 1001, 16'384, 16'385, 65'535, 65'536, 262'144, 300'001};
  Weights weights = {{"norm.weight", "n"}};
  for (size_t count = random() % 10; count > 0; --count) {
    const uint64_t layer = random() % 3;
    const uint64_t seed = random() % 2;
    const std::string name = std::format("layers.{}.w{}", layer, random() % 4);
    weights[name] = RandomBytes(seed, kSizes.at(random() % kSizes.size()));
  }
  return weights;
}

// A dry run comes first, which must change nothing and foretell the report.
void ImportInARandomWay(Lab& lab, const std::string& name, const Weights& weights,
                        std::mt19937_64& random) {
  const Path source = lab.Source(weights, 1 + static_cast<int>(random() % 3));
  ImportOptions options{.name = name,
                        .mode = static_cast<ImportMode>(random() % 4),
                        .replace = true,
                        .dry_run = true};
  const bool links = options.mode == ImportMode::kLink;
  options.compress = !links && random() % 3 == 0;
  lab.disk.can_link = links || random() % 2 == 0;
  lab.disk.can_reflink = random() % 4 == 0;

  const Snapshot before = SnapshotOf(lab.folder.path());
  const v1::ImportReport forecast = lab.Import(source, options);
  EXPECT_TRUE(SnapshotOf(lab.folder.path()) == before);
  options.dry_run = false;
  const v1::ImportReport report = lab.Import(source, options);
  EXPECT_EQ(forecast.DebugString(), report.DebugString());
  EXPECT_EQ(report.bytes_linked() + report.bytes_copied() + report.bytes_moved() +
                report.bytes_deduplicated(),
            report.model().bytes());
  for (const auto& file : SnapshotOf(source)) {
    if (!links) WriteFile(file.first, "rewritten");
  }
  remove_all(source);
}

TEST(RandomImports, AgreeWithAMapOfNamesToWeights) {
  for (uint64_t seed = 0; seed < 12 && !testing::Test::HasFailure(); ++seed) {
    std::mt19937_64 random(seed);
    Lab lab;
    lab.store.Create();
    std::map<std::string, Weights> expected;
    for (int step = 0; step < 15; ++step) {
      SCOPED_TRACE(std::format("seed {}, step {}", seed, step));
      const std::string name = std::to_string(random() % 4);
      if (random() % 4 == 0) {
        if (expected.erase(name) > 0) lab.names.Remove(name, {});
        lab.Collect();
      } else {
        ImportInARandomWay(lab, name, expected[name] = RandomLayout(random), random);
      }
      EXPECT_EQ(lab.names.List().size(), expected.size());
      for (const auto& [model, weights] : expected) EXPECT_TRUE(lab.Holds(model, weights));
    }
  }
}

TEST_F(Importing, LetsExactlyOneOfTwoRivalsTakeAName) {
  const std::vector<Weights> rivals = {weights, Tuned()};
  std::vector<int> won(2);
  ForEachInParallel(2, 2, [&](size_t i) {
    won[i] =
        FailsWith(ErrorCode::kExists, "already names", [&] { Add("model", rivals[i]); }) ? 0 : 1;
  });
  ASSERT_EQ(won[0] + won[1], 1);
  EXPECT_TRUE(Holds("model", rivals[won[1]]));
}

TEST_F(Importing, StopsWhenItsListenerThrows) {
  const ImportOptions options{
      .name = "model", .listener = [](const Progress&) { Fail(ErrorCode::kUnavailable, "stop"); }};
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "stop", [&] {
    ImportFolder(store, WriteCheckpoint(*this / "source", weights), options);
  }));
  EXPECT_TRUE(names.List().empty());
  EXPECT_TRUE(is_empty(store.root() / Store::kTemporary));
}

TEST_F(Importing, RefusesAFolderThatIsNotAStore) {
  WriteFile(store.root() / "thesis.tex", "");
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "is not a store", [&] { Add("model", weights); }));
}

TEST_F(Importing, RefusesAPathThatCannotBeAStore) {
  WriteFile(*this / "file", "");
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "not a folder", [&] { Store(*this / "file").Id(); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "UTF-8", [&] { Store(*this / "\xff").Id(); }));
}

TEST_F(Importing, RefusesANewerStore) {
  WriteFile(store.root() / "store.json", R"({"format": 2, "id": "x"})");
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "upgrade", [&] { Add("model", weights); }));
}

TEST_F(Importing, IsListedByAnIndexThatWasDeleted) {
  Add("model", weights);
  for (int round = 0; round < 2; ++round) {
    remove_all(*this / "index");
    Index index(*this / "index");
    EXPECT_EQ(ListModels(store, index).models().at(0).bytes(), 3 * kLayerBytes);
  }
}

TEST_F(Importing, IsListedBesideADamagedModel) {
  Add("damaged", weights);
  FlipByte(store.PathOf(names.Get("damaged").id), 0);
  Add("sound", Tuned());
  Index index(std::nullopt);
  const v1::ListReply list = ListModels(store, index);
  ASSERT_EQ(list.models_size(), 2);
  EXPECT_TRUE(list.models(0).problem().contains("does not match its SHA-256"));
  EXPECT_EQ(list.models(1).problem(), "");
}

}  // namespace
}  // namespace shardd
