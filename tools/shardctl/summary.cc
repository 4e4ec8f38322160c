#include <format>

#include "tools/shardctl/commands.h"

namespace shardd::ctl {

OrderedJson ToJson(const ModelSummary& model) {
  if (!model.problem.empty()) return {{"name", model.name}, {"problem", model.problem}};
  return {{"name", model.name},    {"id", model.id.Hex()},           {"origin", model.origin},
          {"bytes", model.bytes},  {"parameters", model.parameters}, {"dtype", model.dtype},
          {"shards", model.shards}};
}

std::string FormatCount(uint64_t count) {
  for (const auto& [unit, letter] : {std::pair{1e12, 'T'}, {1e9, 'B'}, {1e6, 'M'}, {1e3, 'K'}}) {
    const double scaled = static_cast<double>(count) / unit;
    if (scaled >= 1) return std::format("{:.1f}{}", scaled, letter);
  }
  return std::to_string(count);
}

}  // namespace shardd::ctl
