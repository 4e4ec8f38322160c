#include "infer-client/model/network.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "infer-client/model/families/families.h"
#include "shardd/base/log.h"

namespace shardd::infer {
namespace {

// Keys that bear on training, on tokens, on speed or on where a model came from.
bool CannotChangeLogits(std::string_view key) {
  static constexpr auto kKeys = std::to_array<std::string_view>({
      "architectures",
      "attn_implementation",
      "chunk_size_feed_forward",
      "dtype",
      "gradient_checkpointing",
      "id2label",
      "initializer_range",
      "is_llama_config",
      "label2id",
      "max_length",
      "max_sequence_length",
      "num_labels",
      "output_attentions",
      "output_hidden_states",
      "output_past",
      "pretraining_tp",
      "problem_type",
      "return_dict",
      "tokenizer_class",
      "torch_dtype",
      "transformers.js_config",
      "use_cache",
  });
  return std::ranges::contains(kKeys, key) || key.starts_with('_') || key.ends_with("_token_id") ||
         key.ends_with("_version") || key.contains("dropout") || key.starts_with("unsloth");
}

// A feature that is switched off.
bool IsOff(const std::string& key, const Json& value) {
  return key == "is_causal" ? value == true : value == false;
}

// Such as attn_logit_softcapping, or embedding_multiplier.
bool NamesArithmetic(std::string_view key) {
  static constexpr auto kWords = std::to_array<std::string_view>({
      "act",   "alibi", "attention", "attn",       "bias",   "cap",  "causal",
      "clip",  "dim",   "emb",       "eps",        "expert", "head", "layer",
      "logit", "mlp",   "moe",       "multiplier", "mup",    "norm", "position",
      "qk",    "quant", "residual",  "rope",       "rotary", "scal", "window",
  });
  return std::ranges::any_of(kWords, [&](std::string_view word) { return key.contains(word); });
}

// Another implementation may compute with a key that the family does not read, and running without
// it could give fluent text from the wrong model. But fine-tuning tools leave many idle keys too.
void CheckUnreadKeys(Config& config, const std::string& family) {
  for (const std::string& key : config.Unread()) {
    if (CannotChangeLogits(key) || IsOff(key, config.Value(key))) continue;
    if (NamesArithmetic(key))
      config.Refuse(key, std::format("the {} family cannot honour that", family));
    LogWarning(std::format("the {} family has no use for {:?} in config.json", family, key));
  }
}

}  // namespace

Network::Network(const Manifest& manifest, std::string_view config_json) : inventory(manifest) {
  static const std::map<std::string, Architecture (*)(Config&, Inventory&)> families = {
      {"llama", DescribeLlama},
      {"mistral", DescribeMistral},
      {"qwen2", DescribeQwen2},
      {"qwen3", DescribeQwen3},
  };
  Config config(ParseJsonObject(config_json, "config.json"), "config.json");
  family = config.Text("model_type");
  const auto known = families.find(family);
  if (known == families.end()) {
    config.Refuse("model_type", std::format("the families are {:n:s}", std::views::keys(families)));
  }
  if (!config.Value("quantization_config").is_null()) {
    config.Refuse("quantization_config", "only BF16, F16 and F32 weights can be run");
  }
  architecture = known->second(config, inventory);
  CheckUnreadKeys(config, family);
  inventory.CheckAllUsed();
}

}  // namespace shardd::infer
