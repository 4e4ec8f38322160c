#include "infer-client/model/demand.h"

#include <algorithm>

namespace shardd::infer {
namespace {

constexpr uint64_t kFloatBytes = BytesOf(FloatType::kFloat32);

// What one block needs, in elements.
struct Needs {
  int64_t kv_cache = 0;
  int64_t working_per_row = 0;
  int64_t scratch = 0;  // While it works on one chunk.
};

// A product's input counts twice: as it is, and as it is prepared.
struct BlockNeeds {
  Needs operator()(const Attention& block) const {
    const int64_t queries = block.query.weight.rows;
    const int64_t keys = block.key.weight.rows;
    const int64_t positions = block.heads.CachedPositions(job.positions());
    const int64_t mask = 2 * chunk * block.heads.CachedPositions(job.prompt_tokens);
    const int64_t slide = positions < job.positions() ? positions * keys : 0;
    return {.kv_cache = 2 * positions * keys,
            .working_per_row = (2 * width) + (2 * queries) + (3 * keys),
            .scratch = mask + slide + (2 * chunk * queries)};
  }

  Needs operator()(const GatedMlp& block) const {
    return {.working_per_row = (2 * width) + (2 * block.gate.weight.rows)};
  }

  const Job& job;
  int64_t width;
  int64_t chunk;
};

}  // namespace

Demand DemandOf(const Architecture& model, const Inventory& inventory, const Job& job,
                FloatType type) {
  const int64_t chunk = std::min(job.prompt_tokens, kChunkRows);
  Demand demand{.carried_per_row = (model.width() + model.rope.head_size) * kFloatBytes,
                .prompt_rows = job.prompt_tokens};
  for (const Rows& tile : inventory.tiles()) demand.tiles.push_back(tile.range().length);

  uint64_t scratch = 0;
  for (const Block& block : model.blocks) {
    const Needs needs =
        std::visit(BlockNeeds{.job = job, .width = model.width(), .chunk = chunk}, block);
    const auto [first, end] = TilesOf(block);
    demand.most_tiles_in_a_block = std::max(demand.most_tiles_in_a_block, end - first);
    demand.kv_cache += needs.kv_cache * BytesOf(type);
    demand.working_per_row =
        std::max(demand.working_per_row, needs.working_per_row * BytesOf(type));
    scratch = std::max(scratch, needs.scratch * kFloatBytes);
  }

  if (job.new_tokens == 0) {
    demand.carried_per_row += 2 * model.width() * BytesOf(type);
    scratch += chunk * inventory.tiles()[model.head.weight.first_tile].count * kFloatBytes;
  } else {
    constexpr uint64_t kSamplingBytes = 48;  // For each token of the vocabulary, in a full sort.
    scratch += model.vocabulary() * kSamplingBytes;
  }
  demand.fixed = scratch;
  for (const Rows& vector : inventory.vectors()) demand.fixed += vector.columns * kFloatBytes;
  return demand;
}

}  // namespace shardd::infer
