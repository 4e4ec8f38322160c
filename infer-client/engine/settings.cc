#include "infer-client/engine/settings.h"

#include <algorithm>
#include <random>

#include "infer-client/model/config.h"
#include "shardd/base/log.h"

namespace shardd::infer {
namespace {

Config ConfigIn(const OpenedModel& model, const std::string& file) {
  const std::string* text = model.FindFile(file);
  return {text != nullptr ? ParseJsonObject(*text, file) : Json::object(), file};
}

// A setting that is one item, or a list of them.
template <typename Item, typename Test>
std::vector<Item> OneOrMany(Config& config, const std::string& key, const Test& is_valid,
                            std::string_view reason) {
  const Json& value = config.Value(key);  // A lone value iterates as itself, and null as nothing.
  if (value.is_object() || !std::ranges::all_of(value, is_valid)) config.Refuse(key, reason);
  std::vector<Item> items;
  for (const Json& item : value) items.push_back(item.get<Item>());
  return items;
}

std::vector<Token> EndTokensIn(Config& config) {
  return OneOrMany<Token>(config, "eos_token_id", IsIndex,
                          "it must be a token's id, or a list of them");
}

Sampling ReadSampling(Config& config, const Preferences& preferences) {
  constexpr int64_t kUsualTopK = 50;
  const bool samples = config.Flag("do_sample", false) || preferences.top_k || preferences.top_p ||
                       preferences.min_p;
  const double temperature = config.Number("temperature", 1);
  // Configs that were written for vLLM turn top-k off with -1.
  const bool keeps_all =
      config.Value("top_k") == -1 || (config.Value("top_k").is_null() && config.Mentions("top_k"));
  const Sampling sampling{
      .repetition_penalty =
          preferences.repetition_penalty.value_or(config.Factor("repetition_penalty", 1)),
      .temperature = preferences.temperature.value_or(samples ? temperature : 0),
      .top_k = preferences.top_k.value_or(keeps_all ? 0 : config.Index("top_k", kUsualTopK)),
      .top_p = preferences.top_p.value_or(config.Number("top_p", 1)),
      .min_p = preferences.min_p.value_or(config.Number("min_p", 0)),
      .seed = preferences.seed.value_or(std::random_device()())};
  if (sampling.min_p > 1) config.Refuse("min_p", "it must be at most 1");
  return sampling;
}

void WarnOfTheRest(Config& config) {
  const Json neutral = {{"bad_words_ids", Json::array()},
                        {"begin_suppress_tokens", Json::array()},
                        {"suppress_tokens", Json::array()},
                        {"sequence_bias", Json::array()},
                        {"epsilon_cutoff", 0},
                        {"eta_cutoff", 0},
                        {"min_new_tokens", 0},
                        {"min_length", 0},
                        {"no_repeat_ngram_size", 0},
                        {"num_beams", 1},
                        {"penalty_alpha", 0},
                        {"typical_p", 1}};
  for (const std::string& key : config.Unread()) {
    if (neutral.contains(key) && config.Value(key) != neutral[key]) {
      LogWarning(std::format("{} sets {}, which sampling here does not apply", config.name(), key));
    }
  }
}

}  // namespace

Settings Settings::For(const OpenedModel& model, const Preferences& preferences) {
  Config config = ConfigIn(model, "generation_config.json");
  const auto is_stop = [](const Json& stop) {
    return stop.is_string() && !stop.get<std::string>().empty();
  };
  Settings settings{.sampling = ReadSampling(config, preferences),
                    .end_tokens = EndTokensIn(config),
                    .stops = OneOrMany<std::string>(config, "stop_strings", is_stop,
                                                    "it must be a string, or a list of them")};
  if (settings.end_tokens.empty()) {
    Config fallback = ConfigIn(model, "config.json");
    settings.end_tokens = EndTokensIn(fallback);
  }
  if (preferences.ignore_eos) settings.end_tokens.clear();
  if (!preferences.stops.empty()) settings.stops = preferences.stops;
  WarnOfTheRest(config);
  return settings;
}

}  // namespace shardd::infer
