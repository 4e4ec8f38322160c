// A peer is a mock here, so that it can be wrong in ways that a real daemon is not.
#include "shardd/cluster/peers.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "shardd/cluster/remote.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

enum class Manner : uint8_t { kHonest, kWrongBytes, kTooFew, kTooMany, kSilent };

class MockPeer : public v1::Daemon::Service {
 public:
  MockPeer(std::string bytes, Manner manner) : bytes_(std::move(bytes)), manner_(manner) {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }
  ~MockPeer() override { server_->Shutdown(std::chrono::system_clock::now()); }

  std::string address() const { return std::format("127.0.0.1:{}", port_); }
  int relays() const { return relays_; }

  grpc::Status Holdings(grpc::ServerContext* /*context*/, const v1::HoldingsRequest* /*request*/,
                        v1::HoldingsReply* reply) override {
    reply->set_node_id("mock");
    reply->set_whole_tensors("\x01");
    return grpc::Status::OK;
  }

  grpc::Status Relay(grpc::ServerContext* context, const v1::RangeRequest* /*request*/,
                     grpc::ServerWriter<v1::Chunk>* chunks) override {
    ++relays_;
    std::string bytes = bytes_;
    if (manner_ == Manner::kWrongBytes) bytes.back() ^= 1;
    if (manner_ == Manner::kTooFew) bytes.pop_back();
    if (manner_ == Manner::kTooMany) bytes += '!';
    if (manner_ == Manner::kSilent) Eventually([&] { return context->IsCancelled(); });
    v1::Chunk chunk;
    PackChunk(std::as_bytes(std::span(bytes)), /*element_bytes=*/2, nullptr, chunk);
    chunks->Write(chunk);
    return grpc::Status::OK;
  }

 private:
  std::string bytes_;
  Manner manner_;
  std::atomic<int> relays_ = 0;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

struct EachManner : testing::TestWithParam<Manner> {};

TEST_P(EachManner, OnlyAnHonestPeerIsBelievedAndAskedAgain) {
  const Scratch scratch;
  const Store store(scratch / "store");
  const std::string bytes = RandomBytes(1, 50'000);
  const auto model = AddModel(store, "model", {{"weight", bytes}});
  const MockPeer mock(bytes, GetParam());
  Peers peers({mock.address()}, {}, "this node");

  const bool is_honest = GetParam() == Manner::kHonest;
  for (int round = 0; round < 2; ++round) {
    std::string place(bytes.size(), '\0');
    EXPECT_EQ(
        peers.Fetch(*model, {.length = bytes.size()}, std::as_writable_bytes(std::span(place))),
        is_honest);
    EXPECT_TRUE(!is_honest || place == bytes);
  }
  EXPECT_EQ(mock.relays(), is_honest ? 2 : 1);
  EXPECT_EQ(peers.Describe().at(0).problem().empty(), is_honest);
}

INSTANTIATE_TEST_SUITE_P(Peer, EachManner,
                         testing::Values(Manner::kHonest, Manner::kWrongBytes, Manner::kTooFew,
                                         Manner::kTooMany, Manner::kSilent));

// The share of ranges that are asked for compressed, on a link with these rates of raw bytes.
double ShareCompressed(double plain_rate, double packed_rate, bool is_within_host) {
  constexpr int kRanges = 640;
  LinkMeter meter(is_within_host);
  v1::Chunk chunk;
  chunk.set_data(std::string(kChunkBytes, 'x'));
  int compressed = 0;
  for (int range = 0; range < kRanges; ++range) {
    const bool packed = meter.PrefersCompression(8 * kMiB);
    compressed += packed ? 1 : 0;
    chunk.set_raw_length(packed ? kChunkBytes : 0);
    for (int gap = 0; gap < 7; ++gap)
      meter.Record(chunk, kChunkBytes / (packed ? packed_rate : plain_rate));
  }
  return static_cast<double>(compressed) / kRanges;
}

TEST(LinkMeter, CompressesWhereThatIsFaster) {
  for (const bool is_within_host : {false, true}) {
    EXPECT_GT(ShareCompressed(118e6, 175e6, is_within_host), 0.97);
    EXPECT_GT(ShareCompressed(1100e6, 1600e6, is_within_host), 0.97);
    EXPECT_LT(ShareCompressed(900e6, 600e6, is_within_host), 0.03);
    EXPECT_LT(ShareCompressed(3000e6, 1600e6, is_within_host), 0.03);
  }
}

}  // namespace
}  // namespace shardd
