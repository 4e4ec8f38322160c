#include "shardd/server/server.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "shardd/client/control.h"
#include "shardd/client/daemon_flags.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/tiled_model.h"

namespace shardd {
namespace {

constexpr uint64_t kRam = 12 * kMiB;
constexpr std::chrono::seconds kPatience(60);

void Ignore(const Progress& /*progress*/) {}

v1::ImportReport Import(const Daemon& daemon, const Path& folder) {
  v1::ImportRequest request;
  *request.mutable_source() = DescribeSource(folder);
  request.set_name("model");
  return Control(daemon).Import(request, Ignore);
}

struct SharedDaemon : testing::Test {
  Daemon OverSocket() const {
    return Daemon::Connect("unix:" + options.socket.native(), kPatience);
  }
  Daemon OverTcp() const {
    return Daemon::Connect(std::format("127.0.0.1:{}", server->port()), kPatience);
  }

  Scratch scratch;
  Store store{scratch / "store"};
  TiledModel tiled{store, "model", /*seed=*/1, /*layers=*/24};
  Server::Shared options{
      .node = {.store = store.root(), .state_folder = scratch / "state", .ram = kRam},
      .socket = scratch / "socket",
      .tcp = {{.address = "127.0.0.1:0"}}};
  std::optional<Server> server{std::in_place, options, BestReadMethod()};
};

// The parameter says whether tiles come through shared memory.
struct EachTransport : SharedDaemon, testing::WithParamInterface<bool> {
  std::unique_ptr<Channel> Open() const {
    return daemon.OpenChannel(tiled.model()->id(), {.least = TiledModel::kLeastWindow});
  }

  Daemon daemon = GetParam() ? OverSocket() : OverTcp();
};

TEST_P(EachTransport, DescribesTheStoreAndItsModels) {
  EXPECT_EQ(daemon.is_local(), GetParam());
  EXPECT_EQ(daemon.Status().store_id, store.Id());
  EXPECT_EQ(Control(daemon).List().models(0).bytes(), tiled.bytes());
  const OpenedModel opened = daemon.Open("model", {"config.json", "tokenizer.json"});
  EXPECT_EQ(opened.id, tiled.model()->id());
  EXPECT_EQ(opened.manifest, tiled.model()->manifest());
  EXPECT_EQ(opened.files, (std::map<std::string, std::string>{{"config.json", "{}"}}));
  EXPECT_TRUE(
      FailsWith(ErrorCode::kNotFound, "no model named other", [&] { daemon.Open("other", {}); }));
}

TEST_P(EachTransport, DeliversEveryTileAndThenFreesAll) {
  for (const size_t resident_every : {0, 1, 2}) {
    EXPECT_TRUE(tiled.Scan(*tiled.Stream(Open(), resident_every), /*passes=*/2));
    EXPECT_TRUE(Eventually([&] { return daemon.Status().clients + daemon.Status().leases == 0; }));
  }
}

TEST_P(EachTransport, DeliversRangesOfOneByteAndOfSeveralChunks) {
  const auto channel = Open();
  for (const uint64_t length : {uint64_t{1}, kMiB + 999}) {
    const Range range{.tensor = 1, .offset = 17, .length = length};
    EXPECT_TRUE(tiled.Holds(range, FetchNow(*channel, {.id = length, .range = range})->bytes));
  }
}

TEST_P(EachTransport, KeepsATileUnchangedWhileTenTimesTheArenaStreamsPast) {
  const auto stream = tiled.Stream(Open());
  stream->Schedule(std::vector<size_t>{1});
  const Lease held = stream->Next();
  while (daemon.Status().bytes_read < 10 * kRam) ASSERT_TRUE(tiled.Scan(*stream));
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[1], held->bytes));
}

TEST_P(EachTransport, FinishesOrRefusesEachOfTooManyClients) {
  EXPECT_EQ(tiled.ScanInACrowd([&] { return Open(); }),
            static_cast<int>(kRam / TiledModel::kLeastWindow));
}

TEST_P(EachTransport, NamesTheTensorWithAFlippedByte) {
  tiled.FlipAByte();
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "tensor layers.23.weight",
                        [&] { EXPECT_TRUE(tiled.Scan(*tiled.Stream(Open()))); }));
}

TEST_P(EachTransport, ReportsATruncatedObject) {
  tiled.Truncate();
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "is truncated",
                        [&] { EXPECT_TRUE(tiled.Scan(*tiled.Stream(Open()))); }));
}

TEST_P(EachTransport, ReportsADaemonThatStopsMidway) {
  daemon = Daemon::Connect(daemon.address(), std::chrono::seconds(0));
  const auto stream = tiled.Stream(Open());
  stream->Schedule(std::vector<size_t>{1, 2, 3, 4});
  const Lease held = stream->Next();
  server.reset();
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "daemon", [&] {
    for (int i = 0; i < 3; ++i) stream->Next();
  }));
  EXPECT_TRUE(tiled.Holds(tiled.tiles()[1], held->bytes));
}

TEST_P(EachTransport, OpensNoFolders) {
  const Path folder = WriteCheckpoint(scratch / "folder", {{"a", "1"}});
  EXPECT_TRUE(
      FailsWith(ErrorCode::kDenied, "no folder in place", [&] { daemon.OpenSource(folder, {}); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kDenied, GetParam() ? "--import-from" : "may only read",
                        [&] { Import(daemon, folder); }));
}

INSTANTIATE_TEST_SUITE_P(Over, EachTransport, testing::Bool(),
                         [](const auto& info) { return info.param ? "SharedMemory" : "Grpc"; });

TEST_F(SharedDaemon, ImportsNothingForACallerOverTcp) {
  // The id is malformed, so even a daemon that let the call through would fetch nothing.
  EXPECT_TRUE(FailsWith(ErrorCode::kDenied, "may only read",
                        [&] { OverTcp().Import({.id = "?"}, Ignore); }));
}

TEST_F(SharedDaemon, KeepsOtherUsersOffItsSockets) {
  using std::filesystem::perms;
  for (const Path& socket : {options.socket, LeaseSocketOf(options.socket)}) {
    EXPECT_EQ(status(socket).permissions() & perms::others_all, perms::none) << socket;
  }
}

TEST_F(SharedDaemon, RefusesATwinButNotASuccessor) {
  EXPECT_TRUE(FailsWith(ErrorCode::kExists, "another daemon",
                        [&] { const Server twin(options, ReadMethod::kPread); }));
  EXPECT_EQ(Control(OverSocket()).List().models_size(), 1);
  server.emplace(options, ReadMethod::kPread);
  EXPECT_EQ(OverSocket().Status().reader, "pread");
}

TEST_F(SharedDaemon, IsReportedWhenItIsDown) {
  server.reset();
  EXPECT_TRUE(FailsWith(ErrorCode::kUnavailable, "is it running?", [&] {
    Daemon::Connect("unix:" + options.socket.native(), std::chrono::seconds(0));
  }));
}

TEST(PrivateDaemon, ImportsAFolderAndReadsOneInPlace) {
  const Scratch scratch;
  const Weights weights = {{"a", RandomBytes(1, 50'000)}};
  const Path folder = WriteCheckpoint(scratch / "folder", weights);
  const Daemon daemon = Daemon::StartPrivate(scratch / "store");
  EXPECT_EQ(Import(daemon, folder).model().bytes(), 50'000U);
  for (const Digest& id : {daemon.Open("model", {}).id, daemon.OpenSource(folder, {}).id}) {
    const auto channel = daemon.OpenChannel(id, {.least = kMiB});
    const Lease lease = FetchNow(*channel, {.id = 1, .range = {.length = 50'000}});
    EXPECT_TRUE(std::ranges::equal(lease->bytes, std::as_bytes(std::span(weights.at("a")))));
  }
}

TEST(PrivateDaemon, IsSentNoTextThatAMessageCannotCarry) {
  const Scratch scratch;
  const Path folder = WriteCheckpoint(scratch / "\xff", {{"a", "1"}});
  const Daemon daemon = Daemon::StartPrivate(std::nullopt);
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "UTF-8", [&] { daemon.OpenSource(folder, {}); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "UTF-8", [&] { daemon.Open("\xff", {}); }));
}

TEST(DaemonFlags, RefuseAnEmptyValue) {
  for (const char* flag : {"--store", "--daemon"}) {
    CLI::App app;
    DaemonFlags flags;
    flags.AddTo(app);
    EXPECT_THROW(app.parse(std::vector<std::string>{"", flag}), CLI::ValidationError) << flag;
  }
}

TEST(PrivateDaemon, KeepsGrpcsLogOffItsCallersTerminal) {
  testing::internal::CaptureStderr();
  for (int round = 0; round < 5; ++round) Daemon::StartPrivate(std::nullopt).Status();
  std::istringstream lines(testing::internal::GetCapturedStderr());
  // LeakSanitizer remarks on threads of gRPC that end while it looks.
  for (std::string line; std::getline(lines, line);)
    EXPECT_TRUE(line.contains("Unable to get registers")) << line;
}

}  // namespace
}  // namespace shardd
