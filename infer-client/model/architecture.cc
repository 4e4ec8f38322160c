#include "infer-client/model/architecture.h"

namespace shardd::infer {
namespace {

std::pair<size_t, size_t> Between(const Linear& first, const Linear& last) {
  return {first.weight.first_tile, last.weight.end_tile};
}

struct Tiles {
  auto operator()(const Attention& block) const { return Between(block.query, block.output); }
  auto operator()(const GatedMlp& block) const { return Between(block.gate, block.down); }
};

}  // namespace

std::pair<size_t, size_t> TilesOf(const Block& block) { return std::visit(Tiles{}, block); }

}  // namespace shardd::infer
