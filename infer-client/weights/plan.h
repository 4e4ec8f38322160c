// How a job divides the compute device's memory. It is arithmetic alone, and reads nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardd::infer {

// Every operation works on chunks of this many tokens, counted from the start of the prompt. A
// budget changes only the order in which chunks are visited, so it cannot change a result's bits.
inline constexpr int64_t kChunkRows = 256;

// What one job on one model needs. Sizes are in bytes.
struct Demand {
  std::vector<uint64_t> tiles;
  size_t most_tiles_in_a_block = 0;
  uint64_t kv_cache = 0;
  uint64_t fixed = 0;            // Vectors, and the scratch space of single operations.
  uint64_t carried_per_row = 0;  // Lives from one block to the next.
  uint64_t working_per_row = 0;  // Lives inside a block.
  int64_t prompt_rows = 0;
};

struct Plan {
  // Fails, with the least that would work, if `memory` is too small.
  static Plan For(const Demand& demand, uint64_t memory);

  uint64_t ring_bytes() const { return ring_slots * slot_bytes; }

  uint64_t memory = 0;
  // The prompt crosses the weights once for each pass.
  int64_t prompt_passes = 0;
  int64_t rows_per_pass = 0;
  // If this is fewer, a block's tiles are held while the pass's rows go through it in steps.
  int64_t rows_per_step = 0;
  uint64_t activation_bytes = 0;

  // The ring holds this many of the largest tile. It is empty if every tile is resident.
  size_t ring_slots = 0;
  size_t least_ring_slots = 0;
  uint64_t slot_bytes = 0;

  std::vector<bool> resident;  // By tile.
  uint64_t resident_bytes = 0;
  uint64_t streamed_bytes = 0;  // In each pass.
};

uint64_t LeastMemory(const Demand& demand);

// For a device with memory of its own: how the host's RAM holds the tiles on their way there.
struct HostPlan {
  // With `keeps_tiles`, what `room` has left after the ring holds tiles that the device does not.
  static HostPlan For(const Demand& demand, const Plan& plan, uint64_t room, bool keeps_tiles);
  static uint64_t LeastRoom(const Demand& demand);

  size_t ring_slots = 0;
  std::vector<bool> resident;  // By tile.
  uint64_t resident_bytes = 0;
};

}  // namespace shardd::infer
