#include "shardd/format/sharding.h"

#include <algorithm>
#include <cstring>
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

size_t CommonLength(std::string_view left, std::string_view right) {
  constexpr size_t kWord = 8;
  const size_t most = std::min(left.size(), right.size());
  size_t same = 0;
  while (same + kWord <= most && std::memcmp(&left[same], &right[same], kWord) == 0) same += kWord;
  while (same < most && left[same] == right[same]) ++same;
  return same;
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
  // Names share long beginnings, and only the first part that differs decides.
  const size_t same = CommonLength(left, right);
  const size_t start = left.substr(0, same).rfind('.') + 1;
  const auto key = [&](std::string_view name) {
    const std::string_view part = name.substr(start, name.find('.', same) - start);
    const bool is_number = IsNumber(part);
    // Where the parts are equal, one name has ended.
    return std::tuple(!name.empty(), !is_number, is_number ? part.size() : 0, part, name.size());
  };
  return key(left) < key(right);
}

}  // namespace shardd
