#include "shardd/checkpoint/split_check.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>
#include <unordered_set>

#include "shardd/base/error.h"
#include "shardd/checkpoint/small_files.h"
#include "shardd/checkpoint/weight_index.h"

namespace shardd {
namespace {

using Keys = std::set<std::string_view>;
using Numbered = std::map<int64_t, Keys>;

// What AirLLM adds to the name of a compressed tensor for those that decode it.
constexpr std::array<std::string_view, 3> k4BitParts = {".4bit.absmax", ".4bit.quant_map",
                                                        ".4bit.quant_state.bitsandbytes__nf4"};
constexpr std::array<std::string_view, 2> k8BitParts = {".8bit.absmax", ".8bit.code"};

// A name around its first number: "model.layers.", 7 and "mlp.up_proj.weight".
struct Position {
  std::string_view before;
  int64_t number = 0;
  std::string_view after;
};

std::optional<Position> PositionOf(std::string_view name) {
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    const std::string_view rest = name.substr(dot + 1);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    const std::string_view after = rest.substr(end - rest.data());
    if (error == std::errc() && after.starts_with('.')) {
      return Position{name.substr(0, dot + 1), number, after.substr(1)};
    }
  }
  return std::nullopt;
}

// "lm_head.safetensors" holds the tensors that start with "lm_head.".
std::string_view PrefixOf(std::string_view file) { return file.substr(0, file.rfind('.') + 1); }

bool Mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return name.contains(word); });
}

// The names of the original's tensors. AirLLM deletes weights, but never an index.
std::optional<WeightIndex> ListOriginal(const Source& original) {
  const std::vector<std::string> names = original.Names();
  // In the order in which AirLLM looks.
  for (const char* name : {"pytorch_model.bin.index.json", "model.safetensors.index.json"}) {
    if (std::ranges::contains(names, name)) return WeightIndex::Read(original, name);
  }
  WeightIndex index{.name = "model.safetensors"};
  if (!std::ranges::contains(names, index.name)) return std::nullopt;
  try {
    const auto read = [&](uint64_t at, size_t size) { return original.Read(index.name, at, size); };
    for (TensorEntry& entry : ReadSafetensorsHeader(original.Size(index.name), read)) {
      index.file_of_tensor.emplace(std::move(entry.name), 0);
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable) throw;
    return std::nullopt;  // A damaged original is a reason to import the split.
  }
  return index;
}

class SplitCheck {
 public:
  SplitCheck(const ModelConfig& config, Checkpoint& split) : config_(config), split_(split) {
    for (const std::string& file : split.weight_files | std::views::values) {
      prefixes_.insert(PrefixOf(file));
      const auto position = PositionOf(PrefixOf(file));
      if (position && position->after.empty()) stacks_[position->before][position->number];
    }
    for (const Tensor& tensor : split.manifest.tensors) Add(tensor);
  }

  void CheckCompression() const {
    if (parts_.empty()) return;
    const int bits = parts_.begin()->contains(".4bit.") ? 4 : 8;
    const auto suffixes = bits == 4 ? std::span<const std::string_view>(k4BitParts) : k8BitParts;
    for (const std::string_view name : names_) {
      for (const std::string_view suffix : suffixes) {
        const std::string part = std::string(name).append(suffix);
        if (!parts_.contains(part)) {
          Fail(ErrorCode::kNotFound, "tensor {} is missing, which a {}-bit split needs", part,
               bits);
        }
      }
    }
    for (const std::string_view part : parts_) {
      const std::string_view name = part.substr(0, part.rfind("bit.") - 2);
      if (!names_.contains(name)) Fail(ErrorCode::kNotFound, "tensor {} is missing", name);
    }
  }

  void CheckLayerCount() const {
    if (stacks_.empty()) Fail(ErrorCode::kNotFound, "the split has no layers");
    for (const auto& [prefix, layers] : stacks_) {
      for (int64_t next = 0; const int64_t number : layers | std::views::keys) {
        if (number != next) Fail(ErrorCode::kNotFound, "{}{}.safetensors is missing", prefix, next);
        ++next;
      }
    }
    if (stacks_.size() > 1) return;  // The config does not say which of them it counts.
    const auto& [prefix, layers] = *stacks_.begin();
    const int64_t count = std::ssize(layers);
    std::optional<int64_t> stated;
    for (const char* key : {"n_layers", "n_layer", "num_layers", "num_hidden_layers"}) {
      if (!config_.Number(key)) continue;
      stated = config_.Number(key);
      if (count >= *stated && count <= *stated + config_.PredictionLayers()) return;
    }
    if (!stated) return;
    if (count < *stated) {
      Fail(ErrorCode::kNotFound, "{}{}.safetensors is missing: {} calls for {} layers", prefix,
           count, config_.name(), *stated);
    }
    Fail(ErrorCode::kInvalid, "the split has {} layers, but {} calls for {}: it is another model's",
         count, config_.name(), *stated);
  }

  void CompareWith(const WeightIndex& original, const std::string& origin) {
    Keys left_out;
    Keys missing;
    for (const std::string& name : original.file_of_tensor | std::views::keys) {
      if (names_.contains(name) || IsOptional(name)) continue;
      (BelongsInSplit(name) ? missing : left_out).insert(name);
    }
    if (!missing.empty()) {
      Fail(ErrorCode::kNotFound, "tensor {} is missing from the split, though {} of {} lists it",
           *missing.begin(), original.name, origin);
    }
    for (const Tensor& tensor : split_.manifest.tensors) {
      if (names_.contains(tensor.name) && !IsOptional(tensor.name) &&
          !original.file_of_tensor.contains(tensor.name)) {
        Fail(ErrorCode::kInvalid, "{} has tensor {}, but {} of {} does not: it is another model's",
             split_.FileOf(tensor), tensor.name, original.name, origin);
      }
    }
    if (!left_out.empty()) {
      split_.warnings.push_back(
          std::format("AirLLM left {} of the original's tensors out of the split, such as {}",
                      left_out.size(), *left_out.begin()));
    }
  }

  // The rest is for when nothing lists the original's tensors.
  void CheckEnds() const {
    const auto has = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::any_of(prefixes_, [&](auto prefix) { return Mentions(prefix, words); });
    };
    // Some models' norms have no weights.
    const bool has_norms = std::ranges::any_of(names_, [](std::string_view name) {
      return Mentions(name, {"input_layernorm.", "ln_1."});
    });
    const char* missing = nullptr;
    if (config_.IsTied() == false && !has({"head.", "output.", "output_layer.", "embed_out."})) {
      missing = "head, such as lm_head";
    }
    if (has_norms && !has({"norm", "ln_f.", "mixer."})) missing = "final norm, such as model.norm";
    if (!has({"emb", "wte."})) missing = "embedding, such as model.embed_tokens";
    if (missing != nullptr) {
      Fail(ErrorCode::kNotFound, "the split lacks the file of the {}.safetensors", missing);
    }
  }

  void CheckLayers() const {
    for (const auto& [prefix, layers] : stacks_) {
      if (config_.HasIdenticalLayers()) CheckAlike(prefix, layers);
      for (const auto& [number, keys] : layers) {
        const std::string layer = std::format("{}{}.", prefix, number);
        if (config_.IsLlamaLike()) CheckLlamaLayer(layer, keys);
        CheckExperts(layer, keys);
      }
    }
  }

  void CheckNoFileIsEmpty() const {
    for (const std::string_view prefix : prefixes_) {
      if (!filled_.contains(prefix)) Fail(ErrorCode::kInvalid, "{}safetensors is empty", prefix);
    }
  }

 private:
  void Add(const Tensor& tensor) {
    const std::string& file = split_.FileOf(tensor);
    if (!tensor.name.starts_with(PrefixOf(file))) {
      Fail(ErrorCode::kInvalid, "{} holds tensor {}, which belongs to another module", file,
           tensor.name);
    }
    filled_.insert(PrefixOf(file));
    const auto ends_name = [&](std::string_view suffix) { return tensor.name.ends_with(suffix); };
    if (std::ranges::any_of(k4BitParts, ends_name) || std::ranges::any_of(k8BitParts, ends_name)) {
      parts_.insert(tensor.name);
      return;
    }
    names_.insert(tensor.name);
    const auto position = PositionOf(tensor.name);
    if (!position || IsOptional(tensor.name)) return;
    if (const auto stack = stacks_.find(position->before); stack != stacks_.end()) {
      stack->second[position->number].insert(position->after);
    }
  }

  // One format of a model has these and another does not.
  bool IsOptional(std::string_view name) const {
    return name.ends_with(".inv_freq") ||
           (name.ends_with("lm_head.weight") && config_.IsTied() == true);
  }

  bool BelongsInSplit(std::string_view name) const {
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const std::string_view prefix = name.substr(0, dot + 1);
      if (prefixes_.contains(prefix) || stacks_.contains(prefix)) return true;
    }
    // The other modules that one of AirLLM's classes gives a file.
    return NameMatches(std::string(name),
                       {"lm_head.*", "model.embed_tokens.*", "model.norm.*", "transformer.*",
                        "language_model.lm_head.*", "language_model.model.embed_tokens.*",
                        "language_model.model.norm.*", "language_model.model.output_attn_res_*",
                        "model.language_model.embed_tokens.*", "model.language_model.norm.*",
                        "model.language_model.hyper_connection_mixer.*"});
  }

  // Quantisation may skip a module here and there, and then its tensors have other names.
  void CheckAlike(std::string_view prefix, const Numbered& siblings) const {
    if (config_.is_quantized()) return;
    Keys all;
    for (const Keys& keys : siblings | std::views::values) all.insert_range(keys);
    for (const auto& [number, keys] : siblings) {
      if (keys.size() == all.size()) continue;
      Fail(ErrorCode::kNotFound, "tensor {}{}.{} is missing from the split", prefix, number,
           *std::ranges::mismatch(all, keys).in1);
    }
  }

  static void CheckLlamaLayer(const std::string& layer, const Keys& keys) {
    const auto has = [&](std::string_view start) {
      const auto next = keys.lower_bound(start);
      return next != keys.end() && next->starts_with(start);
    };
    std::vector<std::string_view> modules = {"input_layernorm",  "post_attention_layernorm",
                                             "self_attn.q_proj", "self_attn.k_proj",
                                             "self_attn.v_proj", "self_attn.o_proj"};
    if (has("block_sparse_moe.")) {
      modules.insert(modules.end(), {"block_sparse_moe.gate", "block_sparse_moe.experts"});
    } else if (has("mlp.gate.") || has("mlp.experts.")) {
      modules.insert(modules.end(), {"mlp.gate.", "mlp.experts"});
    } else {
      modules.insert(modules.end(), {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"});
    }
    for (const std::string_view module : modules) {
      if (!has(module)) Fail(ErrorCode::kNotFound, "{}safetensors lacks {}", layer, module);
    }
  }

  void CheckExperts(const std::string& layer, const Keys& keys) const {
    const std::optional<int64_t> count = config_.ExpertCount();
    Numbered experts;
    std::string_view prefix;
    for (const std::string_view key : keys) {
      const auto position = PositionOf(key);
      if (!position || !position->before.ends_with(".experts.")) continue;
      prefix = position->before;
      experts[position->number].insert(position->after);
    }
    if (!count || experts.empty()) return;
    if (std::ssize(experts) != *count) {
      Fail(ErrorCode::kInvalid, "{}safetensors has {} experts, but {} calls for {}", layer,
           experts.size(), config_.name(), *count);
    }
    CheckAlike(std::string(layer).append(prefix), experts);
  }

  const ModelConfig& config_;
  Checkpoint& split_;
  Keys prefixes_;                                // Of the files.
  Keys filled_;                                  // Those of them that have a tensor.
  std::map<std::string_view, Numbered> stacks_;  // By "model.layers.", the keys in each layer.
  std::unordered_set<std::string_view> names_;   // As the original has them.
  std::unordered_set<std::string_view> parts_;   // What compression added.
};

}  // namespace

void CheckSplit(const ModelConfig& config, const Source& original, Checkpoint& split) {
  SplitCheck check(config, split);
  check.CheckNoFileIsEmpty();
  check.CheckCompression();
  check.CheckLayerCount();
  if (const std::optional<WeightIndex> index = ListOriginal(original)) {
    check.CompareWith(*index, original.Origin());
  } else {
    check.CheckEnds();
    check.CheckLayers();
  }
}

}  // namespace shardd
