#include "shardd/client/reconnecting_channel.h"

#include <deque>
#include <random>

#include "tests/shardd/support/local_daemon.h"

namespace shardd {
namespace {

// A real session that fails on demand while its daemon lives on.
class Fragile : public Channel {
 public:
  Fragile(std::unique_ptr<Channel> real, int& drops) : real_(std::move(real)), drops_(drops) {}

  uint64_t window() const override { return real_->window(); }
  void Request(std::span<const Fetch> fetches) override { real_->Request(fetches); }
  Lease Await(uint64_t id) override {
    if (drops_ == 0) return real_->Await(id);
    --drops_;
    Fail(ErrorCode::kUnavailable, "dropped");
  }

 private:
  std::unique_ptr<Channel> real_;
  int& drops_;
};

struct Reconnecting : LocalDaemon {
  std::unique_ptr<Channel> OpenPatient(double seconds = 60, bool shares_memory = true) {
    const auto open = [this](WindowRequest window) -> std::unique_ptr<Channel> {
      asked.push_back(window);
      if (!refusals.empty()) {
        const ErrorCode code = refusals.front();
        refusals.pop_front();
        Fail(code, "refused");
      }
      if (!server) Fail(ErrorCode::kUnavailable, "it is down");
      return std::make_unique<Fragile>(
          OpenSharedMemoryChannel(Connect(), tiled.model()->id(), window), drops);
    };
    return std::make_unique<ReconnectingChannel>(
        ReconnectingChannel::Options{.open = open,
                                     .daemon_name = "the daemon",
                                     .patience = std::chrono::duration<double>(seconds),
                                     .shares_memory = shares_memory},
        WindowRequest{.least = TiledModel::kLeastWindow, .wanted = kGiB});
  }

  // The successor has an arena of its own, whose segments are numbered from the start again.
  void Restart() {
    server.reset();
    successor = std::make_unique<RamTier>(RamTier::Options{.capacity = kRam});
    server.emplace(*successor);
  }
  ~Reconnecting() override { server.reset(); }  // It must end before its arena.

  Lease FetchTile(Channel& channel, size_t tile, bool keep = false) {
    return FetchNow(channel, {.id = ++last_id, .range = tiled.tiles()[tile], .keep = keep});
  }

  std::unique_ptr<RamTier> successor;
  std::vector<WindowRequest> asked;
  std::deque<ErrorCode> refusals;
  int drops = 0;
  uint64_t last_id = 0;
};

TEST_F(Reconnecting, DeliversAnyScheduleThroughRestartsAndDrops) {
  std::mt19937_64 random(1);
  for (const size_t resident_every : {0, 1, 3}) {
    Restart();
    const auto stream = tiled.Stream(OpenPatient(), resident_every);
    std::deque<size_t> expected;
    for (int step = 0; step < 200; ++step) {
      if (step % 40 == 10) Restart();
      if (step % 40 == 30) drops = 1;
      std::vector<size_t> more(1 + random() % 2);
      for (size_t& tile : more) expected.push_back(tile = random() % 20);
      stream->Schedule(more);
      ASSERT_TRUE(tiled.Holds(tiled.tiles()[expected.front()], stream->Next()->bytes)) << step;
      expected.pop_front();
      const Range row{.tensor = 3, .offset = random() % kMiB, .length = 1000};
      std::vector<std::byte> copied(row.length);
      stream->Copy({&row, 1}, copied);
      ASSERT_TRUE(tiled.Holds(row, copied)) << step;
    }
  }
  EXPECT_GT(asked.size(), 20U);
}

TEST_F(Reconnecting, LeavesHeldLeasesUnchangedByASuccessor) {
  const auto channel = OpenPatient();
  const Lease kept = FetchTile(*channel, 1, /*keep=*/true);
  const Lease streamed = FetchTile(*channel, 2);
  Restart();
  for (size_t tile = 0; tile < tiled.tiles().size(); ++tile) {
    ASSERT_TRUE(tiled.Holds(tiled.tiles()[tile], FetchTile(*channel, tile)->bytes));
  }
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[1], kept->bytes));
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[2], streamed->bytes));
}

TEST_F(Reconnecting, KeepsALostSessionOpenExactlyAsLongAsItsLeases) {
  const auto channel = OpenPatient();
  Lease held = FetchTile(*channel, 1);
  drops = 1;
  for (size_t tile = 2; ram.usage().bytes_served < 5 * kRam; ++tile) {
    FetchTile(*channel, 2 + tile % (tiled.tiles().size() - 2));
  }
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[1], held->bytes));
  EXPECT_EQ(ram.usage().sessions, 2U);
  held.reset();
  EXPECT_TRUE(Eventually([&] { return ram.usage().sessions == 1; }));
}

TEST_F(Reconnecting, MovesResidentTilesOutOfADeadDaemonsMemory) {
  const auto stream = tiled.Stream(OpenPatient(), /*resident_every=*/8);
  ASSERT_TRUE(tiled.Scan(*stream));
  stream->Schedule(std::vector<size_t>{8});
  std::weak_ptr<const Mapping> old_segment;
  {
    const Lease resident = stream->Next();
    ASSERT_TRUE(resident->kept);
    old_segment = resident->segment;
  }
  Restart();
  stream->Schedule(std::vector<size_t>{1, 2});
  stream->Next();
  stream->Next();
  EXPECT_TRUE(old_segment.expired());
  EXPECT_TRUE(tiled.Scan(*stream));
  const uint64_t before = stream->bytes_fetched();
  stream->Schedule(std::vector<size_t>{8});
  EXPECT_TRUE(stream->Next()->kept);
  EXPECT_EQ(stream->bytes_fetched(), before);
}

TEST_F(Reconnecting, FetchesNoResidentTileAgainThatLiesInItsOwnMemory) {
  const auto stream = tiled.Stream(OpenPatient(60, /*shares_memory=*/false), /*resident_every=*/8);
  stream->Schedule(std::vector<size_t>{8, 1, 8});
  const Lease first = stream->Next();
  drops = 1;
  stream->Next();
  EXPECT_EQ(stream->Next(), first);
}

TEST_F(Reconnecting, WaitsForADaemonAndThenForRoomForTheSameWindow) {
  const auto channel = OpenPatient();
  const uint64_t window = channel->window();
  Restart();
  refusals = {ErrorCode::kUnavailable, ErrorCode::kExhausted, ErrorCode::kExhausted};
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[1], FetchTile(*channel, 1)->bytes));
  EXPECT_EQ(asked.size(), 5U);
  EXPECT_EQ(asked.back().least, window);
  EXPECT_EQ(successor->usage().reserved, window);
}

TEST_F(Reconnecting, ReportsAtOnceThatANewClientHasNoRoom) {
  refusals = {ErrorCode::kExhausted};
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "refused", [&] { OpenPatient(); }));
  refusals = {ErrorCode::kUnavailable};
  EXPECT_GE(OpenPatient()->window(), TiledModel::kLeastWindow);
}

TEST_F(Reconnecting, RetriesNeitherCorruptBytesNorAMissingModel) {
  tiled.FlipAByte();
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "layers.23",
                        [&] { FetchTile(*OpenPatient(), tiled.tiles().size() - 1); }));
  EXPECT_EQ(asked.size(), 1U);
  const auto channel = OpenPatient();
  drops = 1;
  refusals = {ErrorCode::kNotFound};
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "refused", [&] { FetchTile(*channel, 1); }));
}

TEST_F(Reconnecting, GivesUpOnADaemonThatStaysDown) {
  const auto channel = OpenPatient(0.1);
  server.reset();
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "after 0.1 s (--wait): it is down",
                        [&] { FetchTile(*channel, 1); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "lost", [&] { FetchTile(*channel, 1); }));
}

TEST_F(Reconnecting, GivesUpOnADaemonThatDropsEverySession) {
  const auto channel = OpenPatient(0.1);
  drops = 1'000'000;
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "gave up", [&] { FetchTile(*channel, 1); }));
}

TEST(LeaseSocket, IsUnavailableWhileItIsMissing) {
  const Scratch scratch;
  EXPECT_TRUE(
      FailsWith(ErrorCode::kUnavailable, "gone", [&] { ConnectToLeaseSocket(scratch / "gone"); }));
}

}  // namespace
}  // namespace shardd
