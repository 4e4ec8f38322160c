#include "shardd/client/tile_stream.h"

#include <deque>
#include <random>
#include <thread>

#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/local_daemon.h"

namespace shardd {
namespace {

struct Ring : LocalDaemon {
  static constexpr size_t kFullTile = 1;  // It and the three after it are of the largest size.
};

TEST_F(Ring, DeliversAnyScheduleInOrder) {
  std::mt19937_64 random(1);
  for (const size_t resident_every : {0, 1, 3}) {
    ASSERT_TRUE(AllIsFreed());
    const auto stream =
        tiled.Stream(Open(TiledModel::kLeastWindow + random() % (4 * kMiB)), resident_every);
    std::deque<size_t> expected;
    for (int step = 0; step < 300; ++step) {
      std::vector<size_t> more(random() % 3);
      for (size_t& tile : more) expected.push_back(tile = random() % tiled.tiles().size());
      stream->Schedule(more);
      if (expected.empty()) continue;
      ASSERT_TRUE(tiled.Holds(tiled.tiles()[expected.front()], stream->Next()->bytes));
      expected.pop_front();
    }
  }
}

TEST_F(Ring, FetchesResidentTilesOnceEvenIfTheDaemonCannotKeepThem) {
  const auto stream = tiled.Stream(Open(), /*resident_every=*/1);
  EXPECT_TRUE(tiled.Scan(*stream, /*passes=*/3));
  EXPECT_EQ(stream->bytes_fetched(), tiled.bytes());
  EXPECT_GT(ram.usage().leased, 0U);
  EXPECT_LE(ram.usage().leased, kRam);
}

TEST_F(Ring, RunsAsFarAheadAsItsWindowAllows) {
  const auto stream = tiled.Stream(Open());
  stream->Schedule(std::vector<size_t>{kFullTile, kFullTile + 1, kFullTile + 2});
  EXPECT_EQ(stream->bytes_fetched(), 2 * TiledModel::kLargestTile);
  EXPECT_TRUE(Eventually([&] { return ram.usage().leases == 2; }));
}

TEST_F(Ring, FailsRatherThanHangsWhileTheCallerHoldsItFull) {
  const auto stream = tiled.Stream(Open());
  stream->Schedule(std::vector<size_t>{kFullTile, kFullTile + 1, kFullTile + 2});
  Lease first = stream->Next();
  const Lease second = stream->Next();
  EXPECT_FALSE(stream->NextFits());
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "does not fit", [&] { stream->Next(); }));
  first.reset();
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[kFullTile + 2], stream->Next()->bytes));
}

TEST_F(Ring, TakesBackTilesThatAnotherThreadLetsGo) {
  const auto stream = tiled.Stream(Open());
  Queue<std::pair<size_t, Lease>> handed;
  const std::jthread consumer([&] {
    while (const auto item = handed.Pop())
      EXPECT_TRUE(tiled.Holds(tiled.tiles()[item->first], item->second->bytes));
  });
  for (size_t tile = 0; tile < tiled.tiles().size(); ++tile) {
    stream->Schedule({&tile, 1});
    if (Eventually([&] { return stream->NextFits(); })) handed.Push({tile, stream->Next()});
  }
  handed.Close();
  EXPECT_EQ(stream->bytes_fetched(), tiled.bytes());
}

TEST_F(Ring, CopiesRowsPastAFullRing) {
  const auto stream = tiled.Stream(Open());
  stream->Schedule(std::vector<size_t>{kFullTile, kFullTile + 1, kFullTile + 2});
  std::mt19937_64 random(1);
  std::vector<Range> rows = {{.tensor = 1, .offset = 3, .length = kMiB}};
  while (rows.size() < 300)
    rows.push_back({.tensor = 3, .offset = random() % kMiB, .length = 1000});
  std::vector<std::byte> copied(kMiB + (rows.size() - 1) * 1000);
  stream->Copy(rows, copied);
  for (std::span<const std::byte> rest = copied; const Range& row : rows) {
    ASSERT_TRUE(tiled.Holds(row, rest.first(row.length)));
    rest = rest.subspan(row.length);
  }
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[kFullTile], stream->Next()->bytes));
}

}  // namespace
}  // namespace shardd
