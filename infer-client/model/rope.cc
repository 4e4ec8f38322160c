#include "infer-client/model/rope.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

constexpr const char* kTrained = "original_max_position_embeddings";
constexpr const char* kPartial = "partial_rotary_factor";

// Each method reads one type of scaling into `rope`.
struct RopeReader {
  void Plain() {}

  void Linear() {
    const double factor = settings.Factor("factor");
    rope.scaling = Rope::Uniform{.factor = factor, .turning_pairs = rope.head_size / 2};
    Reach(factor, rope.context);
  }

  void Proportional() {
    const double pairs = std::exchange(turning_share, 1) * static_cast<double>(rope.head_size) / 2;
    rope.scaling = Rope::Uniform{.factor = settings.Factor("factor", 1),
                                 .turning_pairs = static_cast<int64_t>(pairs)};
  }

  void Dynamic() {
    const double factor = settings.Factor("factor");
    rope.scaling = Rope::Dynamic{.factor = factor, .trained = rope.context};
    Reach(factor, rope.context);
  }

  void Llama3() {
    const Rope::Llama3 scaling{.factor = settings.Factor("factor"),
                               .trained = trained,
                               .slow_turns = settings.Factor("low_freq_factor"),
                               .fast_turns = settings.Factor("high_freq_factor")};
    if (scaling.fast_turns < scaling.slow_turns) {
      settings.Refuse("high_freq_factor", "it must not be below low_freq_factor");
    }
    rope.scaling = scaling;
  }

  void Yarn() {
    const double factor = settings.Factor("factor", Stretch());
    const auto magnitude = [&](double weight) {
      return 1 + (0.1 * weight * std::log(std::max(factor, 1.0)));
    };
    const double above = settings.Number("mscale", 0);
    const double below = settings.Number("mscale_all_dim", 0);
    rope.magnitude = settings.Factor("attention_factor", above > 0 && below > 0
                                                             ? magnitude(above) / magnitude(below)
                                                             : magnitude(1));
    rope.scaling = Rope::Yarn{.factor = factor,
                              .trained = trained,
                              .slow_turns = settings.Factor("beta_slow", 1),
                              .fast_turns = settings.Factor("beta_fast", 32),
                              .whole_pairs = settings.Flag("truncate", true)};
    settings.Value("finetuned");  // A note on how the model was made.
    Reach(factor, trained);
  }

  void Long() {
    const double factor = std::max(settings.Factor("factor", Stretch()), 1.0);
    rope.magnitude =
        settings.Factor("attention_factor", std::sqrt(1 + (std::log(factor) / std::log(trained))));
    rope.scaling = Rope::Long{.short_factors = PairFactors("short_factor"),
                              .long_factors = PairFactors("long_factor"),
                              .trained = trained};
  }

  std::vector<double> PairFactors(const std::string& key) {
    const Json& list = settings.Value(key);
    if (!list.is_array() || std::ssize(list) != rope.head_size / 2 ||
        !std::ranges::all_of(list,
                             [](const Json& value) { return value.is_number() && value > 0; })) {
      settings.Refuse(key, std::format("it must list {} numbers above zero", rope.head_size / 2));
    }
    return list;
  }

  double Stretch() const {
    return static_cast<double>(rope.context) / static_cast<double>(trained);
  }

  // People turn these scalings on to go past max_position_embeddings, which they leave as it was.
  void Reach(double factor, int64_t base) {
    constexpr double kLongest = 0x1p31;
    const double reach = std::min(factor * static_cast<double>(base), kLongest);
    rope.context = std::max(rope.context, static_cast<int64_t>(reach));
  }

  Config& settings;
  Rope& rope;
  int64_t trained;
  double turning_share;
};

}  // namespace

Rope ReadRope(Config& config, int64_t head_size, int64_t positions) {
  static const std::map<std::string, void (RopeReader::*)()> types = {
      {"default", &RopeReader::Plain},
      {"linear", &RopeReader::Linear},
      {"dynamic", &RopeReader::Dynamic},
      {"llama3", &RopeReader::Llama3},
      {"yarn", &RopeReader::Yarn},
      {"longrope", &RopeReader::Long},
      {"proportional", &RopeReader::Proportional}};

  const std::string key = config.Value("rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  const Json& object = config.Value(key);
  if (!object.is_null() && !object.is_object()) config.Refuse(key, "it must be an object");
  Config settings(object.is_null() ? Json::object() : object,
                  std::format("{} in {}", key, config.name()));

  Rope rope{.head_size = head_size,
            .theta = settings.Factor("rope_theta", config.Factor("rope_theta", 10'000)),
            .context = positions};
  if (const Json& newer = config.Value("rope_parameters");
      newer.is_object() && newer.value("rope_theta", Json(rope.theta)) != rope.theta) {
    config.Refuse("rope_parameters", "rope_scaling would hide its rope_theta: merge the two");
  }

  const std::string type = settings.Text("rope_type", settings.Text("type", "default"));
  const auto known = types.find(type);
  if (known == types.end()) {
    Fail(ErrorCode::kUnsupported, "{} has the RoPE type {:?}, which is not one of {:n:s}",
         settings.name(), type, std::views::keys(types));
  }
  RopeReader reader{.settings = settings,
                    .rope = rope,
                    .trained = config.Count(kTrained, settings.Count(kTrained, positions)),
                    .turning_share = settings.Factor(kPartial, config.Factor(kPartial, 1))};
  (reader.*known->second)();

  if (reader.turning_share != 1) {
    (settings.Mentions(kPartial) ? settings : config)
        .Refuse(kPartial, "this family turns whole heads");
  }
  if (const std::vector<std::string> unread = settings.Unread(); !unread.empty()) {
    settings.Refuse(unread.front(), std::format("the RoPE type {} has no such setting", type));
  }
  return rope;
}

}  // namespace shardd::infer
