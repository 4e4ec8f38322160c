#include "infer-client/weights/upload_feed.h"

#include <numeric>
#include <ranges>

#include "tests/infer-client/support/late_link.h"
#include "tests/shardd/support/local_daemon.h"

namespace shardd::infer {
namespace {

using Route = Uploader::Route;
using Slip = LateLink::Slip;

struct Uploads : LocalDaemon {
  static constexpr int kPasses = 3;

  struct Setup {
    Route route = Route::kAuto;
    size_t device_slots = 3;
    size_t held = 1;          // How many tiles the arithmetic uses at a time.
    size_t device_every = 0;  // Every so many tiles are resident there. With zero, none is.
    size_t host_every = 0;
  };

  Uploads() {
    for (const Range& range : tiled.tiles()) {
      tiles.push_back({.tensor = range.tensor,
                       .type = FloatType::kBfloat16,
                       .first = static_cast<int64_t>(range.offset / 2),
                       .count = static_cast<int64_t>(range.length / 2),
                       .columns = 1});
      bytes += tiles.back().range().length;
    }
  }

  std::unique_ptr<TileFeed> OpenFeed(LateLink& link, const Setup& setup) {
    Plan plan{.ring_slots = setup.device_slots};
    HostPlan host{.ring_slots = 4};
    for (size_t tile = 0; tile < tiles.size(); ++tile) {
      const auto picks = [&](size_t every) { return every > 0 && tile % every == 0; };
      plan.resident.push_back(picks(setup.device_every));
      host.resident.push_back(picks(setup.host_every) && !plan.resident.back());
    }
    const auto open = [&](WindowRequest window) { return Open(window.wanted); };
    return OpenUploadFeed(open, tiles, plan, host, link, setup.route);
  }

  // How many tiles had the wrong bytes when the device came to compute with them.
  int WrongTiles(LateLink& link, const Setup& setup) {
    EXPECT_TRUE(AllIsFreed());
    std::vector<size_t> pass(tiles.size());
    std::ranges::iota(pass, 0);
    size_t right = 0;
    {
      const std::unique_ptr<TileFeed> feed = OpenFeed(link, setup);
      for (int i = 0; i < kPasses; ++i) feed->Schedule(pass);
      for (const auto group :
           std::views::repeat(pass, kPasses) | std::views::join | std::views::chunk(setup.held)) {
        std::vector<std::pair<Range, TileFeed::Tile>> held;
        for (const size_t tile : group) held.emplace_back(tiles[tile].range(), feed->Next());
        for (const auto& tile : held) {
          link.Compute([this, &right, range = tile.first, place = tile.second.get()] {
            right += static_cast<size_t>(tiled.Holds(range, {place, range.length}));
          });
        }
      }
    }
    return static_cast<int>((kPasses * pass.size()) - right);
  }

  std::vector<Rows> tiles;
  uint64_t bytes = 0;
};

TEST_F(Uploads, ArithmeticSeesEveryTileWholeHoweverLateTheCopiesEnd) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 16; ++trial) {
    LateLink link(trial, /*can_pin=*/true);
    const size_t held = 1 + (random() % 4);
    const Setup setup{.route = trial % 2 == 0 ? Route::kDirect : Route::kBounce,
                      .device_slots = held + (random() % 8),
                      .held = held,
                      .device_every = random() % 4,
                      .host_every = random() % 4};
    EXPECT_EQ(WrongTiles(link, setup), 0) << "trial " << trial;
    EXPECT_EQ(link.has_bounce_buffers(), setup.route == Route::kBounce);
  }
}

TEST_F(Uploads, AnyMissingWaitWouldShow) {
  for (const Route route : {Route::kDirect, Route::kBounce}) {
    for (const Slip slip : {Slip::kReleasesEarly, Slip::kReusesEarly, Slip::kComputesEarly}) {
      LateLink link(1, /*can_pin=*/true, slip);
      EXPECT_GT(WrongTiles(link, {.route = route}), 0) << static_cast<int>(slip);
    }
  }
}

TEST_F(Uploads, ResidentTilesCrossTheLinkOnce) {
  LateLink link(1, /*can_pin=*/true);
  EXPECT_EQ(WrongTiles(link, {.device_slots = 0, .device_every = 1}), 0);
  EXPECT_EQ(link.bytes_uploaded(), bytes);
}

TEST_F(Uploads, BounceWhenTheDeviceCannotPinTheDaemonsMemory) {
  LateLink link(1, /*can_pin=*/false);
  EXPECT_EQ(WrongTiles(link, {}), 0);
  EXPECT_TRUE(link.has_bounce_buffers());
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "cannot pin",
                        [&] { WrongTiles(link, {.route = Route::kDirect}); }));
}

TEST(Uploader, SplitsACopyWhereTwoPinnedSpansMeet) {
  const auto memory = std::make_shared<Segment>(1, 40 * kMiB);
  const std::shared_ptr<const Mapping> segment(memory, &memory->mapping());
  const std::span<std::byte> bytes = segment->bytes().subspan((32 * kMiB) - 1001, 3000);
  std::ranges::generate(bytes, [random = std::mt19937(1)] mutable { return std::byte(random()); });
  Lease lease = std::make_shared<Leased>(bytes, segment);
  const std::weak_ptr<const Leased> watch = lease;

  LateLink link(1, /*can_pin=*/true);
  Uploader uploader(link, Route::kDirect, bytes.size());
  std::vector<std::byte> device(bytes.size());
  uploader.Send(std::exchange(lease, nullptr), device.data(), nullptr);
  EXPECT_FALSE(watch.expired());
  while (uploader.ReleaseOne()) {
  }
  EXPECT_TRUE(watch.expired());
  EXPECT_TRUE(std::ranges::equal(device, bytes));
}

}  // namespace
}  // namespace shardd::infer
