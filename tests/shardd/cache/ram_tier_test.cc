#include "shardd/cache/ram_tier.h"

#include <deque>
#include <random>

#include "shardd/base/parallel.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/tiled_model.h"

namespace shardd {
namespace {

constexpr uint64_t kRam = 8 * kMiB;

RamTier::Lease Acquire(RamTier& ram, const TiledModel& tiled, const Range& range,
                       bool keep = false) {
  const auto answer = std::make_shared<Queue<std::expected<RamTier::Lease, Error>>>();
  ram.Acquire(tiled.model(), range, keep,
              [answer](auto outcome) { answer->Push(std::move(outcome)); });
  auto outcome = answer->Pop().value();
  if (!outcome) throw Error(outcome.error());
  return *outcome;
}

// Returns the bytes that had to be read from the store.
uint64_t Scan(RamTier& ram, const TiledModel& tiled) {
  const uint64_t before = ram.usage().reads.bytes;
  for (const Range& tile : tiled.tiles())
    EXPECT_TRUE(tiled.Holds(tile, Acquire(ram, tiled, tile)->bytes()));
  return ram.usage().reads.bytes - before;
}

struct Cache : testing::Test {
  Scratch scratch;
  Store store{scratch / "store"};
  TiledModel small{store, "small", /*seed=*/1, /*layers=*/4};
};

struct EachReader : Cache, testing::WithParamInterface<ReadMethod> {
  std::optional<RamTier> ram;

 protected:
  void SetUp() override {
    if (GetParam() == ReadMethod::kIoUring && BestReadMethod() != GetParam()) {
      GTEST_SKIP() << "this kernel or container forbids io_uring";
    }
    ram.emplace(RamTier::Options{.capacity = kRam, .method = GetParam()});
  }
};

TEST_P(EachReader, ReadsUpToTheEndOfAFile) {
  const std::string content = RandomBytes(1, 9 * kMiB + 123);
  WriteFile(scratch / "file", content);
  const File file = File::OpenDirect(scratch / "file");
  const Mapping buffer = Mapping::Anonymous(16 * kMiB);
  const std::unique_ptr<Reader> reader = Reader::Create(GetParam());
  for (const uint64_t offset : {uint64_t{0}, kPageBytes, 9 * kMiB, 10 * kMiB}) {
    for (const uint64_t length : {kPageBytes, 5 * kMiB, 16 * kMiB}) {
      const size_t count = reader->Read(file, offset, buffer.bytes().first(length));
      const std::string_view read(reinterpret_cast<const char*>(buffer.bytes().data()), count);
      EXPECT_TRUE(read == content.substr(std::min(offset, content.size()), length))
          << offset << "+" << length;
    }
  }
}

TEST_P(EachReader, ServesAnyRange) {
  const std::vector<Tensor>& tensors = small.model()->manifest().tensors;
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    Range range{.tensor = static_cast<uint32_t>(random() % tensors.size())};
    range.offset = random() % tensors[range.tensor].size;
    range.length = 1 + random() % (tensors[range.tensor].size - range.offset);
    ASSERT_TRUE(small.Holds(range, Acquire(*ram, small, range)->bytes()));
    ASSERT_LE(ram->usage().leased, LeaseCost(range.length));
  }
}

TEST_P(EachReader, CatchesAFlippedByteAndForgetsItOnceRepaired) {
  const Range tile = small.FlipAByte();
  EXPECT_TRUE(
      FailsWith(ErrorCode::kCorrupt, "fails its checksum", [&] { Acquire(*ram, small, tile); }));
  small.FlipAByte();
  EXPECT_TRUE(small.Holds(tile, Acquire(*ram, small, tile)->bytes()));
}

TEST_P(EachReader, CatchesATruncatedObject) {
  const Range tile = small.Truncate();
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "is truncated", [&] { Acquire(*ram, small, tile); }));
}

INSTANTIATE_TEST_SUITE_P(With, EachReader,
                         testing::Values(ReadMethod::kIoUring, ReadMethod::kPread),
                         [](const auto& info) { return std::string(NameOf(info.param)); });

TEST_F(Cache, KeepsAFixedShareOfACyclicScan) {
  const TiledModel large(store, "large", /*seed=*/2, /*layers=*/16);
  RamTier ram({.capacity = kRam});
  const uint64_t cold = Scan(ram, large);
  for (int pass = 0; pass < 4; ++pass) EXPECT_LE(Scan(ram, large), cold - kRam * 3 / 4) << pass;
  EXPECT_LE(ram.usage().used, kRam);
}

// As in decoding: a ring of tiles of many sizes runs on, and each pass also reads a new row.
TEST_F(Cache, KeepsItsShareAndItsCapacityWhenSizesAreMixed) {
  constexpr int kPasses = 20;
  constexpr uint64_t kCapacity = 16 * kMiB;
  const TiledModel large(store, "large", /*seed=*/2, /*layers=*/32);
  std::mt19937_64 random(1);
  std::vector<Range> tiles;
  for (uint32_t layer = 0; layer < 32; ++layer) {
    const uint64_t cut = kBlockBytes * (1 + random() % 63);
    tiles.insert(tiles.end(),
                 {{2 * layer, 0, 1001}, {2 * layer + 1, 0, cut}, {2 * layer + 1, cut, kMiB - cut}});
  }
  RamTier ram({.capacity = kCapacity});
  std::deque<RamTier::Lease> ring;
  for (int pass = 0; pass < kPasses; ++pass) {
    Acquire(ram, large, {static_cast<uint32_t>(random() % 64) | 1U, random() % kMiB, 100});
    for (const Range& tile : tiles) {
      if (ring.size() == 6) ring.pop_front();
      ring.push_back(Acquire(ram, large, tile));
    }
  }
  EXPECT_LE(ram.usage().reads.bytes / kPasses, 32 * kMiB - kCapacity / 2);
  EXPECT_LE(ram.usage().used, kCapacity);
}

TEST_F(Cache, GivesAnIdleModelsRoomToOneInUse) {
  RamTier ram({.capacity = kRam});
  Scan(ram, TiledModel(store, "large", /*seed=*/2, /*layers=*/16));
  EXPECT_GE(Scan(ram, small), small.bytes());
  EXPECT_EQ(Scan(ram, small), 0U);
}

TEST_F(Cache, ReadsOnceForAllWhoWantTheSameBytes) {
  const TiledModel twin(store, "twin", /*seed=*/1, /*layers=*/4);
  RamTier alone({.capacity = kRam});
  RamTier shared({.capacity = kRam});
  ForEachInParallel(4, 4, [&](size_t i) { Scan(shared, i % 2 == 0 ? small : twin); });
  EXPECT_EQ(shared.usage().reads.bytes, Scan(alone, small));
}

TEST_F(Cache, HoldsOnlyWhatIsLeasedWhenItHasNoCapacity) {
  RamTier ram({});
  EXPECT_GE(Scan(ram, small), small.bytes());
  EXPECT_GE(Scan(ram, small), small.bytes());
  EXPECT_LT(ram.usage().used, small.bytes());
}

TEST_F(Cache, LeavesRoomForANewcomerBesideKeptLeases) {
  const TiledModel large(store, "large", /*seed=*/2, /*layers=*/16);
  RamTier ram({.capacity = kRam});
  std::vector<RamTier::Lease> kept;
  for (const Range& tile : large.tiles()) {
    if (auto lease = Acquire(ram, large, tile, /*keep=*/true); lease->kept) kept.push_back(lease);
  }
  EXPECT_GT(ram.usage().leased, kRam / 2);
  EXPECT_EQ(*ram.Reserve(kRam / 4, kRam), kRam / 4);
}

TEST(Admission, GrantsLessThanIsWantedOrRefusesWithTheFigures) {
  RamTier ram({.capacity = kRam});
  EXPECT_EQ(*ram.Reserve(kMiB, kGiB), kRam / 4);
  EXPECT_TRUE(
      FailsWith(ErrorCode::kExhausted, "has 8.00 MiB of RAM", [&] { ram.Reserve(kGiB, kGiB); }));
  RamTier::Reservation first = ram.Reserve(6 * kMiB, 6 * kMiB);
  EXPECT_TRUE(
      FailsWith(ErrorCode::kExhausted, "hold 6.00 MiB", [&] { ram.Reserve(3 * kMiB, kGiB); }));
  first.reset();
  EXPECT_EQ(*ram.Reserve(3 * kMiB, kGiB), 3 * kMiB);
}

}  // namespace
}  // namespace shardd
