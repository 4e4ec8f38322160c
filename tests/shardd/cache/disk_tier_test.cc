#include "shardd/cache/disk_tier.h"

#include <random>

#include "shardd/base/parallel.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/tiled_model.h"

namespace shardd {
namespace {

struct Disk : testing::Test {
  // Reads a tile as the daemon does, and returns whether the tier had it.
  static bool Fetch(DiskTier& disk, const TiledModel& tiled, const Range& tile) {
    const Model& model = *tiled.model();
    const Tensor& tensor = model.manifest().tensors[tile.tensor];
    const Extent extent = Extent::Around(tensor, tile);
    const Mapping room = Mapping::Anonymous(extent.file_length);
    const std::span<std::byte> pages = room.bytes().first(extent.file_length);
    if (disk.Has(tensor, tile) && disk.Read(tensor, tile, pages, &File::ReadUpTo)) {
      EXPECT_TRUE(tiled.Holds(tile, pages.first(tile.length)));
      return true;
    }
    disk.Write(model, tile, model.Read(extent, pages, &File::ReadUpTo));
    return false;
  }

  // Returns the share of the bytes that the tier had.
  static double Scan(DiskTier& disk, const TiledModel& tiled) {
    const auto in_use = std::make_shared<std::shared_ptr<const Model>>(tiled.model());
    disk.Claim({in_use, in_use->get()});
    uint64_t hits = 0;
    for (const Range& tile : tiled.tiles()) hits += Fetch(disk, tiled, tile) ? tile.length : 0;
    EXPECT_LE(disk.usage().used, disk.usage().capacity);
    return static_cast<double>(hits) / static_cast<double>(tiled.bytes());
  }

  Scratch scratch;
  Path folder = scratch / "disk";
  Store store{scratch / "store"};
  TiledModel first{store, "first", /*seed=*/1, /*layers=*/6};
  TiledModel second{store, "second", /*seed=*/2, /*layers=*/6};
};

TEST_F(Disk, KeepsItsShareOfACyclicScanAcrossRestarts) {
  for (int pass = 0; pass < 3; ++pass) {
    DiskTier disk(folder, first.bytes() / 2);
    EXPECT_GE(Scan(disk, first), pass == 0 ? 0 : 0.45);
  }
}

TEST_F(Disk, GivesAnIdleModelsRoomToTheNextUnlessItIsPinned) {
  DiskTier disk(folder, first.bytes() + kMiB);
  Scan(disk, first);
  std::shared_ptr<void> pin = disk.Pin(first.model()->manifest());
  Scan(disk, second);
  EXPECT_EQ(Scan(disk, first), 1);
  EXPECT_EQ(disk.Evict(first.model()->manifest()), 0U);
  EXPECT_TRUE(
      FailsWith(ErrorCode::kExhausted, "pinned", [&] { disk.Pin(second.model()->manifest()); }));
  pin.reset();
  Scan(disk, second);
  EXPECT_EQ(Scan(disk, second), 1);
}

TEST_F(Disk, ShrinksToASmallerCapacity) {
  DiskTier large(folder, 2 * first.bytes());
  Scan(large, first);
  EXPECT_LE(DiskTier(folder, 2 * kMiB).usage().used, 2 * kMiB);
  EXPECT_LE(DiskTier(folder, kGiB).usage().used, 2 * kMiB);
}

TEST_F(Disk, CostsOnlySpeedWhenItIsFull) {
  struct Full : FileSystem {
    void Write(const File& /*file*/, uint64_t /*offset*/,
               std::span<const std::byte> /*bytes*/) override {
      FailSystem("write", "the cache", ENOSPC);
    }
  } full;
  DiskTier disk(folder, kGiB, full);
  Scan(disk, first);
  EXPECT_EQ(Scan(disk, first), 0);
  EXPECT_EQ(disk.usage().used, 0U);
  EXPECT_TRUE(disk.usage().last_error.contains("No space left"));
}

TEST_F(Disk, NeverGivesAWrongByteWhileThreadsReadEvictAndDelete) {
  DiskTier disk(folder, first.bytes());
  ForEachInParallel(4, 4, [&](size_t seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 100; ++step) {
      const TiledModel& tiled = random() % 2 == 0 ? first : second;
      Fetch(disk, tiled, tiled.tiles()[random() % tiled.tiles().size()]);
      if (random() % 40 == 0) disk.Evict(tiled.model()->manifest());
      if (random() % 40 == 0) FileSystem::Real().Discard(folder);
      if (random() % 20 == 0) disk.Reconcile();
    }
  });
  for (const TiledModel* tiled : {&first, &second}) disk.Evict(tiled->model()->manifest());
  EXPECT_EQ(disk.usage().used, 0U);
}

}  // namespace
}  // namespace shardd
