#include <random>
#include <thread>

#include "shardd/base/parallel.h"
#include "shardd/store/hold.h"
#include "shardd/store/trash.h"
#include "tests/shardd/store/lab.h"

namespace shardd {
namespace {

struct Gc : LabTest {
  Weights weights = RandomWeights(1, /*layers=*/2, 300'000);
  Weights other = RandomWeights(2, /*layers=*/1, 100);
};

TEST_F(Gc, KeepsARemovedModelForTheGracePeriod) {
  Add("model", weights);
  const size_t objects = CountObjects();
  names.Remove("model", {});
  EXPECT_EQ(Collect(kDefaultGrace).objects_waiting(), objects);
  names.Restore("model", {});
  EXPECT_TRUE(Holds("model", weights));

  names.Remove("model", {});
  const v1::CollectReply report = Collect();
  EXPECT_EQ(report.objects_deleted(), objects);
  EXPECT_GT(report.bytes_freed(), 600'000U);
  EXPECT_EQ(CountObjects(), 0U);
  EXPECT_TRUE(
      FailsWith(ErrorCode::kNotFound, "nothing to restore", [&] { names.Restore("model", {}); }));
}

TEST_F(Gc, CountsTheGracePeriodFromTheRemoval) {
  Add("model", weights);
  names.Remove("model", {});
  const Removal removal = names.Removals().at(0);
  const Duration time = removal.time - std::chrono::days(3);
  std::filesystem::rename(removal.path,
                          removal.path.parent_path() / std::format("{}.model", time.count()));
  EXPECT_EQ(Collect(std::chrono::days(4)).objects_deleted(), 0U);
  Collect(std::chrono::days(2));
  EXPECT_EQ(CountObjects(), 0U);
}

TEST_F(Gc, GivesLitterAGracePeriodToo) {
  Add("model", weights);
  const auto model = Model::InStore(store, names.Get("model").id);
  remove(store.root() / "names/model");
  EXPECT_EQ(Collect(kDefaultGrace).objects_deleted(), 0U);
  EXPECT_EQ(ListTrash(store).size(), CountObjects());
  EXPECT_TRUE(ReadWeights(*model) == weights);
}

TEST_F(Gc, KeepsWhatAnotherModelShares) {
  Add("base", weights);
  weights["layers.1.weight"][0] ^= 1;
  Add("tuned", weights);
  names.Remove("base", {});
  EXPECT_EQ(Collect().objects_deleted(), 3U);  // A layer, the checksums and the manifest.
  EXPECT_TRUE(Holds("tuned", weights));
}

TEST_F(Gc, KeepsAHeldModelUntilItsHolderIsGone) {
  Add("model", weights);
  const Digest id = names.Get("model").id;
  const Hold hold(store, id);
  names.Remove("model", {});
  EXPECT_EQ(Collect().objects_deleted(), 0U);
  EXPECT_TRUE(ReadWeights(*Model::InStore(store, id)) == weights);
  disk.Restart(Loss::kNothing);
  Collect();
  EXPECT_EQ(CountObjects(), 0U);
  EXPECT_TRUE(is_empty(store.root() / Store::kHolds));
}

TEST_F(Gc, TrustsAnotherHostsHoldForADay) {
  Add("model", weights);
  const Path hold = store.root() / "holds" / (names.Remove("model", {}).Hex() + ".elsewhere-1.x");
  WriteFile(hold, "");
  last_write_time(hold, last_write_time(hold) - std::chrono::hours(23));
  EXPECT_EQ(Collect().objects_deleted(), 0U);
  last_write_time(hold, last_write_time(hold) - std::chrono::hours(2));
  EXPECT_GT(Collect().objects_deleted(), 0U);
}

TEST_F(Gc, OnlyReportsInADryRun) {
  Add("model", weights);
  names.Remove("model", {});
  const Snapshot before = SnapshotOf(store.root());
  const v1::CollectReply forecast = CollectGarbage(store, {}, /*dry_run=*/true);
  EXPECT_TRUE(SnapshotOf(store.root()) == before);
  EXPECT_EQ(forecast.DebugString(), Collect().DebugString());
}

TEST_F(Gc, DeletesNothingWhileAManifestOrANameIsUnreadable) {
  for (const int damage : {0, 1, 2}) {
    Add("removed", other);
    names.Remove("removed", {});
    Add("damaged", weights);
    const Path manifest = store.PathOf(names.Get("damaged").id);
    if (damage == 0) FlipByte(manifest, 0);
    if (damage == 1) remove(manifest);
    if (damage == 2) WriteFile(store.root() / "names/damaged", "{");
    const size_t objects = CountObjects();
    const std::array codes = {ErrorCode::kCorrupt, ErrorCode::kNotFound, ErrorCode::kInvalid};
    EXPECT_TRUE(FailsWith(codes.at(damage), "gc has deleted nothing", [&] { Collect(); }));
    EXPECT_EQ(CountObjects(), objects);
    names.Remove("damaged", {.force = true});
    Collect();
    EXPECT_EQ(CountObjects(), 0U);
  }
}

TEST_F(Gc, NeverPutsADamagedObjectBackOverItsRepair) {
  Add("model", weights);
  const Digest object = ManifestOf("model").tensors.back().object;
  FlipByte(store.PathOf(object), 200'000);
  MoveToTrash(store, object, WallTime());
  Add("model", weights);
  Collect(kDefaultGrace);
  EXPECT_TRUE(Holds("model", weights));
  EXPECT_FALSE(std::ranges::contains(ListTrash(store), object, &Trashed::object));
}

TEST_F(Gc, LetsRestoreUndoAReplacement) {
  Add("model", weights);
  Import(Source(other), {.name = "model", .replace = true});
  Collect(kDefaultGrace);
  names.Restore("model", {});
  EXPECT_TRUE(Holds("model", weights));
  names.Restore("model", {});
  EXPECT_TRUE(Holds("model", other));
}

TEST_F(Gc, NeedsForceToTakeAnotherUsersName) {
  Import(Source(weights), {.name = "model", .actor = {.user = "first"}});
  ImportOptions theirs{.name = "model", .replace = true, .actor = {.user = "second"}};
  const auto is_refused = [](const auto& work) {
    return FailsWith(ErrorCode::kDenied, "pass --force", work);
  };
  EXPECT_TRUE(is_refused([&] { names.Remove("model", theirs.actor); }));
  EXPECT_TRUE(is_refused([&] { Import(Source(other), theirs); }));
  Import(Source(weights), theirs);
  EXPECT_EQ(names.Get("model").owner, "first");

  theirs.actor.force = true;
  Import(Source(other), theirs);
  EXPECT_TRUE(is_refused([&] { names.Restore("model", {.user = "first"}); }));
  names.Restore("model", {.user = "second"});
  EXPECT_EQ(names.Get("model").owner, "first");
}

// A daemon, with its own view of the lab's store.
struct Host {
  explicit Host(const Lab& lab) : client(lab.folder.path()), store(lab.store.root(), client) {}

  void Collect() const { CollectGarbage(store, {}, /*dry_run=*/false); }

  NfsClient client;
  Store store;
  Names names{store};
};

TEST_F(Gc, ChangesANameAsItIsAndNotAsItWasCached) {
  Add("model", weights);
  const Host host(*this);
  host.names.Get("model");
  names.Remove("model", {});
  Import(Source(other), {.name = "model", .actor = {.user = "second"}});
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "--replace",
                        [&] { ImportFolder(host.store, Source(weights), {.name = "model"}); }));
  EXPECT_TRUE(Holds("model", other));
}

// The ways to make a root from objects that are garbage. Each may find them gone, but may not
// succeed and then lose one.
struct Revival : testing::TestWithParam<std::string> {
  struct Scene : Lab {
    Scene() {
      Add("model", weights);
      names.Remove("model", {});
    }

    void Revive(const Store& view) {
      if (GetParam() == "Restore") {
        is_revived = UnlessMissing([&] { Names(view).Restore("model", {}); });
        return;
      }
      const ImportMode mode = GetParam() == "Move" ? ImportMode::kMove : ImportMode::kAuto;
      ImportFolder(view, source, {.name = "model", .mode = mode});
      is_revived = true;
    }

    Weights weights = RandomWeights(1, /*layers=*/1, 100);
    Path source = Source(weights);
    bool is_revived = false;
  };

  // Runs all of one side in the middle of the other, at each of its calls in turn.
  static void Interleave(bool interrupts_gc) {
    int revivals = 0;
    std::atomic<int> left = -1;
    for (int calls = 0; left < 0 && !HasFailure(); ++calls) {
      SCOPED_TRACE(calls);
      Scene scene;
      Host collector(scene);
      Host user(scene);
      const auto run = [&](bool gc) { gc ? collector.Collect() : scene.Revive(user.store); };
      left = calls;
      (interrupts_gc ? collector : user).client.before = [&](Call, const Path&) {
        if (left-- == 0) run(!interrupts_gc);
      };
      ASSERT_NO_THROW(run(interrupts_gc));
      EXPECT_TRUE(scene.Holds("model", scene.is_revived ? scene.weights : Weights()));
      revivals += scene.is_revived ? 1 : 0;
    }
    EXPECT_GT(revivals, 10);
  }
};

// gc's first look is out of date by the time that it acts, so it must look again.
TEST_P(Revival, SurvivesInTheMiddleOfACollection) { Interleave(/*interrupts_gc=*/true); }

// What was seen before the hold may be gone, so each object must be seen again after it.
TEST_P(Revival, SurvivesACollectionInItsMiddle) { Interleave(/*interrupts_gc=*/false); }

INSTANTIATE_TEST_SUITE_P(By, Revival, testing::Values("Import", "Move", "Restore"),
                         [](const auto& info) { return info.param; });

class BusyHost : Host {
 public:
  BusyHost(const Lab& lab, const std::vector<Weights>& models, size_t seed)
      : Host(lab), lab_(lab), models_(models), random_(seed), own_(std::format("own-{}", seed)) {
    client.before = [](Call, const Path&) { std::this_thread::yield(); };
  }

  void Step() {
    const std::string name = Pick(2) == 0 ? own_ : std::format("shared-{}", Pick(2));
    const size_t action = Pick(8);
    if (action < 3) Import(name);
    if (action == 3) Change(name, [&] { names.Remove(name, {}); });
    if (action == 4) Change(name, [&] { names.Restore(name, {}); });
    if (action == 5) Open(name);
    if (action > 5) Collect();
    // No other host changes its own name, so that needs no hold.
    if (const auto own = names.Find(own_)) Read(own->id);
    if (held_) Read(held_id_);
  }

  size_t reads() const { return reads_; }

 private:
  size_t Pick(size_t count) { return random_() % count; }

  void Import(const std::string& name) {
    const Path source = lab_.Source(models_[Pick(models_.size())], 1 + static_cast<int>(Pick(2)));
    const ImportMode mode = Pick(3) == 0 ? ImportMode::kMove : ImportMode::kAuto;
    try {
      ImportFolder(store, source, {.name = name, .mode = mode, .replace = true});
    } catch (const Error& error) {
      if (!std::string_view(error.what()).contains("keep vanishing")) throw;
    }
    remove_all(source);
  }

  // It may find nothing to work on, or lose a race for a shared name.
  void Change(const std::string& name, const std::function<void()>& work) const {
    try {
      UnlessMissing(work);
    } catch (const Error& error) {
      if (name == own_ || error.code() != ErrorCode::kExists) throw;
    }
  }

  // A hold counts if the model still has its name once the hold is there.
  void Open(const std::string& name) {
    const std::optional<Named> model = names.FindAfresh(name);
    if (!model) return;
    held_id_ = model->id;
    held_ = std::make_unique<Hold>(store, held_id_);
    if (names.FindAfresh(name) != model) held_.reset();
  }

  void Read(const Digest& id) {
    EXPECT_TRUE(std::ranges::contains(models_, ReadWeights(*Model::InStore(store, id))));
    ++reads_;
  }

  const Lab& lab_;
  const std::vector<Weights>& models_;
  std::mt19937_64 random_;
  std::string own_;
  std::unique_ptr<Hold> held_;
  Digest held_id_;
  size_t reads_ = 0;
};

TEST_F(Gc, TakesNoObjectOfANamedOrHeldModelFromEightHosts) {
  constexpr size_t kHosts = 8;
  // They have layers in common, so that one host's garbage is what another is about to reuse.
  std::vector<Weights> models(6, RandomWeights(1, /*layers=*/2, 70'000));
  for (size_t i = 0; i < models.size(); ++i) {
    models[i]["layers.0.weight"] = RandomBytes(i % 2, 70'000);
    models[i]["layers.1.weight"] = RandomBytes(2 + (i % 3), 70'000);
  }
  store.Create();
  ForEachInParallel(kHosts, kHosts, [&](size_t seed) {
    BusyHost host(*this, models, seed);
    for (int step = 0; step < 80; ++step) host.Step();
    EXPECT_GT(host.reads(), 0U);
  });
  Collect();
  for (const std::string& name : names.List()) {
    EXPECT_EQ(ProblemsOf(name), "");
    names.Remove(name, {});
  }
  Collect();
  EXPECT_EQ(CountObjects(), 0U);
}

}  // namespace
}  // namespace shardd
