#include "shardd/monitor/model_map.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "shardd/base/json.h"
#include "shardd/format/sharding.h"

namespace shardd {
namespace {

// Experts with consecutive numbers.
struct Experts {
  std::string_view name;
  uint64_t first = 0;
  std::string tiers;
};

struct Layer {
  std::string_view name;
  const v1::Warmth* dense = &v1::Warmth::default_instance();
  std::vector<Experts> experts;
};

std::optional<uint32_t> NumberIn(std::string_view part) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(part.begin(), part.end(), number);
  if (error != std::errc() || end != part.end()) return std::nullopt;
  return number;
}

// "a.b.c" gives "a.b" and "c".
std::pair<std::string_view, std::string_view> SplitLast(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return {"", name};
  return {name.substr(0, dot), name.substr(dot + 1)};
}

// A shard's name up to its first number. Empty for a shard that is neither a layer nor an expert.
std::string_view LayerOf(std::string_view shard) {
  if (!NumberIn(SplitLast(shard).second)) return "";
  for (const auto part : shard | std::views::split('.')) {
    if (NumberIn(std::string_view(part))) return {shard.begin(), part.end()};
  }
  return "";
}

char LetterOf(const v1::Warmth& shard) {
  if (shard.ram_bytes() >= shard.bytes()) return 'r';
  if (shard.disk_bytes() >= shard.bytes()) return 'd';
  return shard.warm_bytes() > 0 ? 'p' : '-';
}

void AddExpert(const v1::Warmth& shard, std::vector<Experts>& runs) {
  const auto [name, last] = SplitLast(shard.name());
  const uint64_t number = *NumberIn(last);
  if (runs.empty() || runs.back().name != name ||
      runs.back().first + runs.back().tiers.size() != number) {
    runs.push_back({.name = name, .first = number});
  }
  runs.back().tiers += LetterOf(shard);
}

OrderedJson Describe(std::string_view name, const v1::Warmth& warmth) {
  return {{"name", name},
          {"bytes", warmth.bytes()},
          {"ram_bytes", warmth.ram_bytes()},
          {"disk_bytes", warmth.disk_bytes()},
          {"warm_bytes", warmth.warm_bytes()}};
}

OrderedJson Describe(const Layer& layer) {
  OrderedJson json = Describe(layer.name, *layer.dense);
  OrderedJson& experts = json["experts"] = OrderedJson::array();
  for (const Experts& run : layer.experts) {
    experts.push_back({{"name", run.name}, {"first", run.first}, {"tiers", run.tiers}});
  }
  return json;
}

OrderedJson MapOf(const v1::Warmth& model) {
  std::vector<const v1::Warmth*> shards;
  for (const v1::Warmth& shard : model.shards()) shards.push_back(&shard);
  std::ranges::sort(shards, NaturalLess, &v1::Warmth::name);

  OrderedJson json = Describe(model.name(), model);
  for (const char* list : {"pins", "shards", "stacks"}) json[list] = OrderedJson::array();
  for (const v1::Pin& pin : model.pins()) {
    json["pins"].push_back({{"owner", pin.owner()},
                            {"tier", pin.tier() == v1::RAM ? "ram" : "disk"},
                            {"expires", pin.expires()}});
  }

  std::map<std::string_view, std::vector<Layer>> stacks;
  for (const v1::Warmth* shard : shards) {
    const std::string_view layer = LayerOf(shard->name());
    if (layer.empty()) {
      json["shards"].push_back(Describe(shard->name(), *shard));
      continue;
    }
    std::vector<Layer>& layers = stacks[SplitLast(layer).first];
    if (layers.empty() || layers.back().name != layer) layers.push_back({.name = layer});
    if (layer == shard->name()) {
      layers.back().dense = shard;
    } else {
      AddExpert(*shard, layers.back().experts);
    }
  }
  for (const auto& [name, layers] : stacks) {
    OrderedJson described = OrderedJson::array();
    for (const Layer& layer : layers) described.push_back(Describe(layer));
    json["stacks"].push_back({{"name", name}, {"layers", std::move(described)}});
  }
  return json;
}

}  // namespace

std::string FormatModelMaps(const v1::StatusReply& status) {
  OrderedJson models = OrderedJson::array();
  for (const v1::Warmth& model : status.models()) models.push_back(MapOf(model));
  return ToText({{"models", std::move(models)}});
}

}  // namespace shardd
