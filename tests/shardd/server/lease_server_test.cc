#include "shardd/server/lease_server.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "shardd/client/requests.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/local_daemon.h"

namespace shardd {
namespace {

struct Leases : LocalDaemon {
  // Another client reads until `bytes` have been written into the arena.
  void StreamPast(uint64_t bytes) {
    const auto stream = tiled.Stream(Open());
    while (ram.usage().reads.bytes < bytes) ASSERT_TRUE(tiled.Scan(*stream));
  }

  static v1::ReadReply ReplyTo(const PacketSocket& socket, const std::string& request) {
    socket.Send(request);
    v1::ReadReply reply;
    EXPECT_TRUE(reply.ParseFromString(socket.Receive().value().bytes));
    return reply;
  }

  Range tile = tiled.tiles()[1];
};

TEST_F(Leases, KeepATileUnchangedWhileTenTimesTheArenaStreamsPast) {
  const auto holder = Open();
  const Lease held = FetchNow(*holder, {.id = 1, .range = tile});
  const Lease kept = FetchNow(*holder, {.id = 2, .range = tiled.tiles()[2], .keep = true});
  StreamPast(10 * kRam);
  EXPECT_TRUE(tiled.Holds(tile, held->bytes));
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[2], kept->bytes));
  EXPECT_LE(ram.usage().used, kRam);
}

TEST_F(Leases, OfAKilledClientAreFreed) {
  pid_t child = 0;
  {
    const auto channel = Open();
    const Lease held = FetchNow(*channel, {.id = 1, .range = tile});
    const Lease kept = FetchNow(*channel, {.id = 2, .range = tiled.tiles()[2], .keep = true});
    child = fork();  // The child inherits the session, and is left its only holder.
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      while (true) pause();
    }
  }
  ASSERT_GT(child, 0);
  EXPECT_EQ(ram.usage().leases, 2U);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_TRUE(AllIsFreed());
}

TEST_F(Leases, OfAClientThatLeavesWithReadsUnderWayAreFreed) {
  std::vector<Fetch> fetches;
  for (const Range& range : tiled.tiles())
    fetches.push_back({.id = fetches.size() + 1, .range = range, .keep = fetches.size() % 2 == 0});
  for (int round = 0; round < 20; ++round) {
    Open()->Request(fetches);
    ASSERT_TRUE(AllIsFreed());
  }
}

TEST_F(Leases, PastTheWindowWaitForARelease) {
  const auto channel = Open(LeaseCost(tile.length));
  Lease first = FetchNow(*channel, {.id = 1, .range = tile});
  const Fetch second{.id = 2, .range = tiled.tiles()[2]};
  channel->Request({&second, 1});
  first.reset();
  EXPECT_TRUE(tiled.Holds(second.range, channel->Await(2)->bytes));
  EXPECT_EQ(ram.usage().leases, 1U);
}

TEST_F(Leases, ForMoreThanTheArenaAllFinishOrAreRefused) {
  EXPECT_EQ(tiled.ScanInACrowd([&] { return Open(); }),
            static_cast<int>(kRam / TiledModel::kLeastWindow));
  EXPECT_TRUE(AllIsFreed());
}

TEST_F(Leases, AreRefusedForARangeThatIsNotInTheModel) {
  const std::vector<std::pair<Range, std::string>> cases = {
      {{.tensor = 999, .length = 1}, "no tensor number 999"},
      {{.length = 0}, "not inside tensor"},
      {{.offset = 1000, .length = 2}, "not inside tensor"},
      {{.offset = 2, .length = UINT64_MAX}, "not inside tensor"},
  };
  for (const auto& [range, words] : cases) {
    EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, words,
                          [&] { FetchNow(*Open(), {.id = 1, .range = range}); }));
    EXPECT_TRUE(AllIsFreed());
  }
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "window",
                        [&] { FetchNow(*Open(kKiB), {.id = 1, .range = tile}); }));
}

TEST_F(Leases, AreRefusedToAClientThatBreaksTheProtocol) {
  const auto failure = [&](const v1::ReadRequest& request) {
    return ReplyTo(Connect(), request.SerializeAsString()).failure().message();
  };
  const Fetch fetch{.id = 1, .range = tile};
  EXPECT_TRUE(failure(FetchRequest({&fetch, 1})).contains("must attach"));
  v1::ReadRequest newer = AttachRequest(tiled.model()->id(), {});
  newer.mutable_attach()->set_protocol(kProtocolVersion + 1);
  EXPECT_TRUE(failure(newer).contains("upgrade"));
}

TEST_F(Leases, OutlastAFailedSessionUntilTheClientHangsUp) {
  {
    const PacketSocket socket = Connect();
    ReplyTo(socket, AttachRequest(tiled.model()->id(), {.least = kMiB}).SerializeAsString());
    const Fetch fetch{.id = 1, .range = tile};
    ASSERT_TRUE(ReplyTo(socket, FetchRequest({&fetch, 1}).SerializeAsString()).has_lease());
    EXPECT_TRUE(ReplyTo(socket, "\xff").failure().message().contains("could not parse"));
    socket.Send(std::string(PacketSocket::kLargestPacket + 1, 'x'));
    EXPECT_FALSE(socket.Receive().has_value());
    const auto other = Open();
    FetchNow(*other, {.id = 1, .range = tiled.tiles()[2]});
    EXPECT_EQ(ram.usage().leases, 2U);
  }
  EXPECT_TRUE(AllIsFreed());
}

TEST_F(Leases, StayUnchangedWhileTheDaemonStopsUnderOtherClients) {
  const auto holder = Open(kMiB);
  std::vector<Lease> held(24);
  for (size_t i = 0; i < held.size(); ++i) {
    held[i] = FetchNow(*holder, {.id = i + 1, .range = tiled.tiles()[i], .keep = true});
  }
  std::vector<PacketSocket> idle;  // Stopping each of these gives the busy client time.
  while (idle.size() < 50) idle.push_back(Connect());
  const std::jthread busy([&, stream = tiled.Stream(Open())] {
    EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "lost the connection", [&] {
      while (tiled.Scan(*stream)) {
      }
    }));
  });
  EXPECT_TRUE(Eventually([&] { return ram.usage().reads.bytes > 2 * kRam; }));
  server.reset();
  EXPECT_TRUE(AllIsFreed());
  for (size_t i = 0; i < held.size(); ++i)
    EXPECT_TRUE(tiled.Holds(tiled.tiles()[i], held[i]->bytes)) << i;
}

TEST(PacketSocket, DeliversTheLastWordsOfAPeerThatLeftPacketsUnread) {
  auto [near, far] = SocketPair(SOCK_SEQPACKET);
  const PacketSocket socket(std::move(near));
  socket.Send("unread");
  PacketSocket(std::move(far)).Send("refused");
  EXPECT_EQ(socket.Receive().value().bytes, "refused");
  EXPECT_FALSE(socket.Receive().has_value());
}

}  // namespace
}  // namespace shardd
