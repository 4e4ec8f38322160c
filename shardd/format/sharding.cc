#include "shardd/format/sharding.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace shardd {
namespace {

bool IsNumber(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, [](char c) { return c >= '0' && c <= '9'; });
}

auto Parts(std::string_view name) {
  return name | std::views::split('.') |
         std::views::transform([](auto part) { return std::string_view(part); });
}

}  // namespace

std::string_view ShardOf(std::string_view tensor) {
  std::string_view shard;
  std::string_view previous;
  for (const std::string_view part : Parts(tensor)) {
    if (IsNumber(part) && (shard.empty() || previous == "experts")) {
      shard = {tensor.begin(), part.end()};
    }
    previous = part;
  }
  return shard.empty() ? tensor.substr(0, tensor.rfind('.')) : shard;
}

bool NaturalLess(std::string_view left, std::string_view right) {
  const auto key = [](std::string_view part) {
    return std::tuple(!IsNumber(part), IsNumber(part) ? part.size() : 0, part);
  };
  return std::ranges::lexicographical_compare(Parts(left), Parts(right), {}, key, key);
}

}  // namespace shardd
