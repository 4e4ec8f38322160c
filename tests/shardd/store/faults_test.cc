// Each command is broken at each of its calls to the file system in turn, in each way.
#include <array>

#include "shardd/store/move_record.h"
#include "shardd/store/trash.h"
#include "tests/shardd/store/lab.h"

namespace shardd {
namespace {

struct Fault {
  enum class Kind : uint8_t { kCrash, kOneCall, kAllLaterCalls, kLostReply };

  // A crash before a call that changes nothing is the same as one before the next that does.
  bool CanStrike(Call call) const {
    if (kind == Kind::kCrash) return call != Call::kLook;
    if (kind == Kind::kLostReply) return call == Call::kName;
    return (number != ENOSPC && number != EDQUOT) || call == Call::kGrow || call == Call::kName;
  }

  const char* name;
  Kind kind;
  int number = 0;
  Loss loss = Loss::kNothing;
};

constexpr auto kFaults = std::to_array<Fault>({
    {"kill", Fault::Kind::kCrash},
    {"power loss", Fault::Kind::kCrash, 0, Loss::kAll},
    {"power loss that keeps deletions", Fault::Kind::kCrash, 0, Loss::kDataAndNames},
    {"power loss that keeps names", Fault::Kind::kCrash, 0, Loss::kData},
    {"ENOSPC", Fault::Kind::kAllLaterCalls, ENOSPC},
    {"EDQUOT", Fault::Kind::kOneCall, EDQUOT},
    // The store cannot tell these apart, so they take turns. A lasting one is like a kill.
    {"EIO or ESTALE", Fault::Kind::kOneCall, EIO},
    {"lost reply", Fault::Kind::kLostReply, EIO},
});

// One try of a command on a store of its own.
struct Trial : Lab {
  // Returns whether the fault struck. The process has ended by then, either way.
  bool Break(const Fault& fault, int good_calls, const std::function<void()>& command) {
    std::atomic<int> left = good_calls;
    const auto count = [&](Call call) {
      if (!fault.CanStrike(call)) return;
      const int turn = left--;
      if (turn > 0 || (turn < 0 && fault.kind != Fault::Kind::kAllLaterCalls)) return;
      const int number = fault.number == EIO && good_calls % 2 == 1 ? ESTALE : fault.number;
      if (fault.kind != Fault::Kind::kCrash) FailSystem("use", "the disk", number);
      disk.Halt();
    };
    disk.SyncAll();
    if (fault.kind == Fault::Kind::kLostReply) {
      disk.after_naming = [&] { count(Call::kName); };
    } else {
      disk.before = [&](Call call, const Path&) { count(call); };
    }
    try {
      command();
      succeeded = true;
    } catch (const Error& error) {
      EXPECT_TRUE(left < 0 && fault.kind != Fault::Kind::kLostReply) << error.what();
    }
    disk.before = nullptr;
    disk.after_naming = nullptr;
    disk.Restart(fault.loss);
    return left < 0;
  }

  bool succeeded = false;
  // The ways to go on from a fault take turns, so that every call meets each of them.
  bool collects_first = false;
  bool undoes_first = false;
};

using Breaker = std::function<void(const std::function<void()>& command)>;

// `scenario` sets a store up, gives its command to the breaker, and checks what is left.
void ForEveryFault(const std::function<void(Trial&, const Breaker&)>& scenario) {
  for (size_t i = 0; i < kFaults.size(); ++i) {
    int calls = 0;
    for (bool struck = true; struck && !testing::Test::HasFailure(); ++calls) {
      SCOPED_TRACE(std::format("{} at call {}", kFaults[i].name, calls));
      Trial trial;
      trial.collects_first = (calls + i) % 2 == 1;
      trial.undoes_first = (calls + i) % 4 >= 2;
      ASSERT_NO_THROW(scenario(
          trial, [&](const auto& command) { struck = trial.Break(kFaults[i], calls, command); }));
    }
    EXPECT_GT(calls, 1) << kFaults[i].name << " never struck";
  }
}

Weights Tiny(uint64_t seed) { return RandomWeights(seed, /*layers=*/1, 100); }

void BreakImport(const ImportOptions& options, const std::function<void(Lab&)>& prepare) {
  const Weights weights = Tiny(1);
  ForEveryFault([&](Trial& lab, const Breaker& breaking) {
    prepare(lab);
    const Weights before = WeightsOf(lab.store, "model");
    const Path source = lab.Source(weights);
    const Snapshot files = SnapshotOf(source);
    breaking([&] { lab.Import(source, options); });

    if (lab.collects_first) lab.Collect();
    const Weights after = WeightsOf(lab.store, "model");
    EXPECT_TRUE(after == weights || (after == before && !lab.succeeded));
    lab.Import(source, options);
    lab.disk.Restart(Loss::kAll);
    EXPECT_TRUE(WeightsOf(lab.store, "model") == weights);
    EXPECT_TRUE(SnapshotOf(source) == files);
    if (!before.empty() && !lab.collects_first) {
      lab.names.Restore("model", {});
      EXPECT_TRUE(WeightsOf(lab.store, "model") == before);
    }
  });
}

TEST(Faults, LeaveACopyIntoANewStoreWholeOrAbsent) {
  BreakImport({.name = "model"}, [](Lab&) {});
}

TEST(Faults, LeaveALinkedModelWholeOrAbsent) {
  ImportOptions options{.name = "model", .mode = ImportMode::kLink};
  BreakImport(options, [](Lab& lab) { lab.store.Create(); });
}

TEST(Faults, LeaveAReplacedModelOldOrNew) {
  BreakImport({.name = "model", .replace = true}, [](Lab& lab) {
    lab.disk.can_reflink = true;
    lab.Add("model", Tiny(2));
  });
}

// Two files, which share a layer.
struct Move {
  Move(Lab& lab, bool by_link) : lab(lab), source(lab.Source(weights, 2)) {
    lab.disk.can_link = by_link;
    lab.store.Create();
  }

  void Run() const { lab.Import(source, {.name = "model", .mode = ImportMode::kMove}); }
  bool IsRecorded() const { return FindMove(lab.store, source).has_value(); }

  void ExpectSourcesBack() const {
    EXPECT_TRUE(SnapshotOf(source) == files);
    for (const auto& file : files) {
      for (const auto& object : SnapshotOf(lab.store.root() / Store::kObjects)) {
        EXPECT_FALSE(equivalent(file.first, object.first));
      }
    }
  }

  void ExpectDone() const {
    lab.disk.Restart(Loss::kAll);
    EXPECT_TRUE(WeightsOf(lab.store, "model") == weights);
    EXPECT_EQ(ListFolder(source),
              (std::vector<std::string>{"config.json", "model.safetensors.index.json"}));
  }

  Lab& lab;
  Weights weights = Tiny(1);
  Path source;
  Snapshot files = SnapshotOf(source);
};

void BreakMove(bool by_link) {
  ForEveryFault([&](Trial& lab, const Breaker& breaking) {
    const Move move(lab, by_link);
    breaking([&] { move.Run(); });

    if (lab.collects_first) lab.Collect();
    const Weights after = WeightsOf(lab.store, "model");
    EXPECT_TRUE(after == move.weights || (after.empty() && !lab.succeeded));
    if (move.IsRecorded() && lab.undoes_first) {
      lab.Undo(move.source);
      move.ExpectSourcesBack();
    } else if (!move.IsRecorded() && after.empty()) {
      move.ExpectSourcesBack();
    }
    move.Run();
    EXPECT_FALSE(move.IsRecorded());
    move.ExpectDone();
  });
}

TEST(Faults, LoseNoByteOfAMoveByLink) { BreakMove(/*by_link=*/true); }

TEST(Faults, LoseNoByteOfAMoveByCopy) { BreakMove(/*by_link=*/false); }

TEST(Faults, LoseNoByteOfAnUndo) {
  ForEveryFault([&](Trial& lab, const Breaker& breaking) {
    const Move move(lab, /*by_link=*/true);
    lab.disk.before = [&](Call call, const Path& path) {
      if (call == Call::kChange && path == move.source / "model-1.safetensors") lab.disk.Halt();
    };
    EXPECT_THROW(move.Run(), Error);
    lab.disk.before = nullptr;
    lab.disk.Restart(Loss::kNothing);
    breaking([&] { lab.Undo(move.source); });

    if (lab.collects_first) lab.Collect();
    if (move.IsRecorded()) lab.Undo(move.source);
    move.ExpectSourcesBack();
  });
}

TEST(Faults, CostACollectionNoNamedObject) {
  const Weights kept = Tiny(1);
  ForEveryFault([&](Trial& lab, const Breaker& breaking) {
    lab.Add("kept", kept);
    lab.Add("removed", Tiny(2));
    lab.names.Remove("removed", {});
    MoveToTrash(lab.store, lab.ManifestOf("kept").checksums, Duration(1));
    breaking([&] { lab.Collect(); });

    EXPECT_TRUE(WeightsOf(lab.store, "kept") == kept);
    lab.Collect();
    EXPECT_EQ(lab.CountObjects(), lab.ManifestOf("kept").AllObjects().size() + 1);
    lab.disk.Restart(Loss::kAll);
    EXPECT_TRUE(WeightsOf(lab.store, "kept") == kept);
  });
}

TEST(Faults, LeaveAModelThatIsRemovedAndRestoredWholeOrRestorable) {
  const Weights weights = Tiny(1);
  ForEveryFault([&](Trial& lab, const Breaker& breaking) {
    lab.Add("model", weights);
    const Digest checksums = lab.ManifestOf("model").checksums;
    breaking([&] {
      lab.names.Remove("model", {});
      MoveToTrash(lab.store, checksums, WallTime());
      lab.names.Restore("model", {});
    });

    if (lab.collects_first) lab.Collect(kDefaultGrace);
    if (!lab.succeeded && !lab.names.Find("model")) lab.names.Restore("model", {});
    EXPECT_TRUE(WeightsOf(lab.store, "model") == weights);
  });
}

}  // namespace
}  // namespace shardd
