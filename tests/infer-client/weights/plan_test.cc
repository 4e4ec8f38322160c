#include "infer-client/weights/plan.h"

#include <algorithm>
#include <random>

#include "shardd/base/size.h"
#include "tests/shardd/support/assertions.h"

namespace shardd::infer {
namespace {

Demand RandomDemand(std::mt19937_64& random) {
  Demand demand{.tiles = std::vector<uint64_t>(1 + (random() % 500)),
                .most_tiles_in_a_block = 1 + (random() % 60),
                .kv_cache = random() % (200 * kMiB),
                .fixed = random() % (20 * kMiB),
                .carried_per_row = 1 + (random() % (32 * kKiB)),
                .working_per_row = 1 + (random() % (300 * kKiB)),
                .prompt_rows = static_cast<int64_t>(1 + (random() % 6000))};
  for (uint64_t& tile : demand.tiles) tile = 1 + (random() % (8 * kMiB));
  return demand;
}

// Llama 3 70B's layers, as far as planning goes.
Demand Large(int64_t prompt_rows) {
  return {.tiles = std::vector<uint64_t>(16'000, 8 * kMiB),
          .most_tiles_in_a_block = 168,
          .carried_per_row = 32 * kKiB,
          .working_per_row = 288 * kKiB,
          .prompt_rows = prompt_rows};
}

TEST(Plan, FitsAnyMemoryFromTheLeastUpAndNeverTakesMorePassesWithMore) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Demand demand = RandomDemand(random);
    const uint64_t least = LeastMemory(demand);
    ASSERT_TRUE(FailsWith(ErrorCode::kExhausted, FormatSizeFlag(least),
                          [&] { Plan::For(demand, least - 1); }));
    int64_t passes = demand.prompt_rows;
    for (uint64_t memory = least; memory < 8 * kGiB; memory += 1 + (random() % memory)) {
      const Plan plan = Plan::For(demand, memory);
      ASSERT_LE(plan.resident_bytes + plan.ring_bytes() + plan.activation_bytes + demand.kv_cache,
                memory);
      ASSERT_EQ(plan.prompt_passes, DivideUp(demand.prompt_rows, plan.rows_per_pass));
      for (const int64_t rows : {plan.rows_per_pass, plan.rows_per_step}) {
        ASSERT_TRUE(rows == demand.prompt_rows || rows % kChunkRows == 0);
      }
      if (plan.streamed_bytes == 0) continue;  // Then a pass reads nothing.
      const bool holds = plan.rows_per_step < plan.rows_per_pass;
      ASSERT_GT(plan.least_ring_slots, holds ? demand.most_tiles_in_a_block : 1);
      ASSERT_LE(plan.prompt_passes, std::exchange(passes, plan.prompt_passes));
    }
  }
}

TEST(Plan, SpreadsResidentTilesThroughTheDepthAndUsesTheMemory) {
  const Plan plan = Plan::For(Large(8), 32 * kGiB);
  EXPECT_GT(plan.resident_bytes, 31 * kGiB);
  const auto has_run = [&](int length, bool resident) {
    return !std::ranges::search_n(plan.resident, length, resident).empty();
  };
  EXPECT_FALSE(has_run(2, true));
  EXPECT_FALSE(has_run(5, false));
}

TEST(Plan, HoldsABlockOnlyWhenThatIsSmallerThanThePromptsIntermediates) {
  const Plan shorter = Plan::For(Large(2048), 4 * kGiB);
  EXPECT_EQ(shorter.prompt_passes, 1);
  EXPECT_EQ(shorter.rows_per_step, 2048);
  const Plan longer = Plan::For(Large(65'536), 4 * kGiB);
  EXPECT_EQ(longer.prompt_passes, 1);
  EXPECT_EQ(longer.rows_per_step, kChunkRows);
}

TEST(HostPlan, KeepsOnlyTilesThatTheDeviceDoesNotAndStaysInItsRoom) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Demand demand = RandomDemand(random);
    const Plan plan = Plan::For(demand, LeastMemory(demand) + (random() % kGiB));
    const uint64_t room = HostPlan::LeastRoom(demand) + (random() % (2 * kGiB));
    const HostPlan host = HostPlan::For(demand, plan, room, /*keeps_tiles=*/true);
    ASSERT_LE(host.resident_bytes + (host.ring_slots * plan.slot_bytes), room);
    for (size_t tile = 0; tile < demand.tiles.size(); ++tile) {
      ASSERT_FALSE(host.resident[tile] && plan.resident[tile]);
    }
    ASSERT_EQ(HostPlan::For(demand, plan, 8 * kGiB, /*keeps_tiles=*/true).resident_bytes,
              plan.streamed_bytes);
    ASSERT_EQ(HostPlan::For(demand, plan, room, /*keeps_tiles=*/false).resident_bytes, 0U);
  }
}

}  // namespace
}  // namespace shardd::infer
