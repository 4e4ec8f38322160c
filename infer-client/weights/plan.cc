#include "infer-client/weights/plan.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>

#include "shardd/base/error.h"
#include "shardd/client/tile_stream.h"

namespace shardd::infer {
namespace {

constexpr size_t kLeastSlots = 2;  // One tile is multiplied while the next arrives.

// With the pages around it, and its share of the gaps at the ends of segments.
uint64_t RoomFor(uint64_t tile) { return LeaseCost(tile) + (tile / 64); }

uint64_t RoomFor(std::span<const uint64_t> tiles) {
  uint64_t room = 0;
  for (const uint64_t tile : tiles) room += RoomFor(tile);
  return room;
}

// Picks tiles that fit in `room`, spread evenly so that the reading of the others never pauses.
std::vector<bool> SpreadEvenly(std::span<const uint64_t> tiles, uint64_t room) {
  const auto share = static_cast<double>(room) / static_cast<double>(RoomFor(tiles));
  std::vector<bool> picked;
  uint64_t seen = 0;
  uint64_t taken = 0;
  for (const uint64_t tile : tiles) {
    seen += RoomFor(tile);
    picked.push_back(static_cast<double>(taken + RoomFor(tile)) <=
                     share * static_cast<double>(seen));
    if (picked.back()) taken += RoomFor(tile);
  }
  return picked;
}

// How many of the `spare` slots go to the ring, if the tiles would fill `needed` of them.
// Each keeps the disk's queue fuller, and costs one resident tile: little, if many are missed
// anyway.
size_t DeeperRing(size_t spare, size_t needed) {
  const size_t missed = needed - std::min(needed, spare);
  return std::min(std::clamp<size_t>(missed / 20, 6, 30), spare / 2);
}

// One way to take the prompt through the model.
struct Route {
  bool all_resident = false;
  bool in_steps = false;
};

class Planner {
 public:
  explicit Planner(const Demand& demand)
      : demand_(demand),
        chunk_(std::min(demand.prompt_rows, kChunkRows)),
        slot_(RoomFor(std::ranges::max(demand.tiles))),
        all_tiles_(RoomFor(demand.tiles)) {}

  // The memory that a route takes with this many rows in each pass.
  uint64_t Cost(Route route, int64_t rows) const {
    const uint64_t weights = route.all_resident ? all_tiles_ : LeastSlots(route) * slot_;
    return demand_.kv_cache + TileStream::kCopyWindow + weights + Activations(route, rows);
  }

  uint64_t Least() const {
    return std::min(Cost({.all_resident = true}, chunk_), Cost({.all_resident = false}, chunk_));
  }

  // Reading nothing twice is best, then few passes, then much room left for resident tiles.
  Plan Best(uint64_t memory) const {
    const Route resident{.all_resident = true, .in_steps = true};
    if (const auto rows = RowsPerPass(resident, memory)) return Lay(resident, *rows, memory);

    const int64_t whole = RowsPerPass({}, memory).value_or(chunk_);
    const Route stepped{.in_steps = true};
    const std::optional<int64_t> rows = RowsPerPass(stepped, memory);
    if (rows && std::tuple(Passes(*rows), Cost(stepped, *rows)) <
                    std::tuple(Passes(whole), Cost({}, whole))) {
      return Lay(stepped, *rows, memory);
    }
    return Lay({}, whole, memory);
  }

 private:
  int64_t Passes(int64_t rows) const { return DivideUp(demand_.prompt_rows, rows); }

  size_t LeastSlots(Route route) const {
    if (route.all_resident) return 0;
    return kLeastSlots + (route.in_steps ? demand_.most_tiles_in_a_block : 0);
  }

  uint64_t Activations(Route route, int64_t rows) const {
    return demand_.fixed + (rows * demand_.carried_per_row) +
           ((route.in_steps ? chunk_ : rows) * demand_.working_per_row);
  }

  // The fewest rows that give the fewest passes.
  std::optional<int64_t> RowsPerPass(Route route, uint64_t memory) const {
    const int64_t chunks = DivideUp(demand_.prompt_rows, kChunkRows);
    for (int64_t passes = 1; passes <= chunks; ++passes) {
      const int64_t rows = std::min(DivideUp(chunks, passes) * kChunkRows, demand_.prompt_rows);
      if (Cost(route, rows) <= memory) return rows;
    }
    return std::nullopt;
  }

  Plan Lay(Route route, int64_t rows, uint64_t memory) const {
    Plan plan{.memory = memory,
              .prompt_passes = Passes(rows),
              .rows_per_pass = rows,
              .rows_per_step = route.in_steps ? chunk_ : rows,
              .activation_bytes = Activations(route, rows),
              .least_ring_slots = LeastSlots(route),
              .slot_bytes = slot_};
    uint64_t room = all_tiles_;
    if (!route.all_resident) {
      const uint64_t spare = memory - Cost(route, rows);
      const size_t deeper = DeeperRing(spare / slot_, all_tiles_ / slot_);
      plan.ring_slots = plan.least_ring_slots + deeper;
      room = spare - (deeper * slot_);
    }
    plan.resident = SpreadEvenly(demand_.tiles, room);
    for (size_t tile = 0; tile < demand_.tiles.size(); ++tile) {
      (plan.resident[tile] ? plan.resident_bytes : plan.streamed_bytes) += demand_.tiles[tile];
    }
    return plan;
  }

  const Demand& demand_;
  int64_t chunk_;
  uint64_t slot_;
  uint64_t all_tiles_;
};

}  // namespace

Plan Plan::For(const Demand& demand, uint64_t memory) {
  const Planner planner(demand);
  if (memory < planner.Least()) {
    Fail(ErrorCode::kExhausted,
         "{} of memory is too little: this job needs --memory of at least {}, of which {} is the "
         "KV cache for the prompt and --max-tokens",
         FormatSize(memory), FormatSizeFlag(planner.Least()), FormatSize(demand.kv_cache));
  }
  return planner.Best(memory);
}

uint64_t LeastMemory(const Demand& demand) { return Planner(demand).Least(); }

uint64_t HostPlan::LeastRoom(const Demand& demand) {
  return (kLeastSlots * RoomFor(std::ranges::max(demand.tiles))) + TileStream::kCopyWindow;
}

HostPlan HostPlan::For(const Demand& demand, const Plan& plan, uint64_t room, bool keeps_tiles) {
  const uint64_t spare = room - std::min(room, LeastRoom(demand));
  const size_t deeper =
      DeeperRing(spare / plan.slot_bytes, RoomFor(demand.tiles) / plan.slot_bytes);
  std::vector<uint64_t> streamed;
  for (size_t tile = 0; tile < demand.tiles.size(); ++tile) {
    if (!plan.resident[tile]) streamed.push_back(demand.tiles[tile]);
  }
  const std::vector<bool> kept =
      SpreadEvenly(streamed, keeps_tiles ? spare - (deeper * plan.slot_bytes) : 0);
  HostPlan host{.ring_slots = kLeastSlots + deeper};
  for (size_t tile = 0, next = 0; tile < demand.tiles.size(); ++tile) {
    host.resident.push_back(!plan.resident[tile] && kept[next++]);
    if (host.resident.back()) host.resident_bytes += demand.tiles[tile];
  }
  return host;
}

}  // namespace shardd::infer
