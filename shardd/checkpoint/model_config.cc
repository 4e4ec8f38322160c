#include "shardd/checkpoint/model_config.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/size.h"
#include "shardd/checkpoint/small_files.h"

namespace shardd {
namespace {

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

// Python writes these into JSON, which has no such numbers. Each gives way to a text of its length.
std::string WithoutInfinities(std::string text) {
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
      text.replace(at, word.size(), std::format("{:{}}", "0.0", word.size()));
    }
  }
  return text;
}

// "model.layers.7.mlp.experts.3.w1.weight" is "mlp.experts.w1.weight".
std::string WithoutPosition(std::string_view name) {
  constexpr std::string_view kLayers = "model.layers.";
  if (!name.starts_with(kLayers)) return std::string(name);
  std::string rest(name.substr(name.find('.', kLayers.size()) + 1));
  if (const size_t at = rest.find(".experts."); at != std::string::npos) {
    rest.erase(at + 8, rest.find('.', at + 9) - (at + 8));
  }
  return rest;
}

// At 4 bits, a split keeps two elements in each byte of one long column.
bool Agrees(const Shape& expected, const Tensor& tensor, bool is_4bit) {
  if (is_4bit) {
    return std::ranges::contains(expected, 0) || DivideUp(ElementCount(expected), 2) == tensor.size;
  }
  return std::ranges::equal(expected, tensor.shape,
                            [](int64_t known, int64_t is) { return known == 0 || known == is; });
}

}  // namespace

ModelConfig::ModelConfig(const std::map<std::string, std::string>& small_files,
                         const std::string& origin)
    : name_(std::format("the {} of {}", kConfigFile, origin)) {
  const auto file = small_files.find(kConfigFile);
  if (file == small_files.end()) return;
  const Json whole = ParseJsonObject(WithoutInfinities(file->second), name_);
  const auto has = [&](const char* key) { return whole.contains(key) && whole[key].is_object(); };
  has_remote_code_ = has("auto_map");
  is_quantized_ = has("quantization_config") || has("quantization") || has("compression_config");
  if (whole.value("model_type", Json()).is_string()) type_ = whole["model_type"];

  const Json* language = &whole;
  for (const char* key : {"text_config", "llm_config", "language_config"}) {
    if (has(key)) language = &whole[key];
  }
  for (const auto& [key, value] : language->items()) {
    if (value.is_boolean()) numbers_[key] = value ? 1 : 0;
    if (value.is_number_unsigned() && value.get<uint64_t>() <= INT32_MAX) numbers_[key] = value;
  }
  // Either part may tie the head.
  if (whole.value("tie_word_embeddings", Json()) == true) numbers_["tie_word_embeddings"] = 1;
}

std::optional<int64_t> ModelConfig::Number(std::string_view key) const {
  const auto found = numbers_.find(key);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

int64_t ModelConfig::PredictionLayers() const {
  // transformers drops the key when it saves these, and the checkpoint keeps the layer.
  int64_t most = type_.starts_with("deepseek") || type_.starts_with("glm") ? 1 : 0;
  for (const auto& [key, number] : numbers_) {
    if (key.contains("nextn") || key.contains("mtp")) most = std::max(most, number);
  }
  return most;
}

std::optional<int64_t> ModelConfig::ExpertCount() const {
  if (!IsLlamaLike() && !IsOneOf(type_, {"deepseek_v2", "deepseek_v3"})) return std::nullopt;
  for (const char* key : {"n_routed_experts", "num_local_experts", "num_experts"}) {
    if (Number(key)) return Number(key);
  }
  return std::nullopt;
}

bool ModelConfig::IsLlamaLike() const {
  return !has_remote_code_ &&
         IsOneOf(type_, {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen2_moe", "qwen3_moe",
                         "gemma", "gemma2", "gemma3_text"});
}

bool ModelConfig::HasIdenticalLayers() const {
  return (IsLlamaLike() && !type_.ends_with("_moe")) ||
         IsOneOf(type_, {"phi3", "qwen", "chatglm", "baichuan", "internlm", "gpt_oss"});
}

std::optional<bool> ModelConfig::IsTied() const {
  if (const auto is_tied = Number("tie_word_embeddings")) return *is_tied != 0;
  return IsLlamaLike() ? std::optional(type_.starts_with("gemma")) : std::nullopt;
}

std::map<std::string_view, Shape> ModelConfig::KnownShapes() const {
  const auto number = [&](std::string_view key) { return Number(key).value_or(0); };
  const int64_t hidden = number("hidden_size");
  std::map<std::string_view, Shape> shapes = {{"input_layernorm.weight", {hidden}},
                                              {"model.norm.weight", {hidden}}};
  if (!IsLlamaLike()) return shapes;

  const int64_t heads = number("num_attention_heads");
  int64_t head = number("head_dim");
  // The others have a default of their own.
  if (head == 0 && heads > 0 && type_ != "qwen3" && !type_.starts_with("gemma")) {
    head = hidden / heads;
  }
  const int64_t queries = heads * head;
  const int64_t keys = Number("num_key_value_heads").value_or(type_ == "llama" ? heads : 0) * head;
  const int64_t inner = number("intermediate_size");
  const int64_t expert = number("moe_intermediate_size");
  shapes.insert({
      {"model.embed_tokens.weight", {number("vocab_size"), hidden}},
      {"lm_head.weight", {number("vocab_size"), hidden}},
      {"post_attention_layernorm.weight", {hidden}},
      {"self_attn.q_proj.weight", {queries, hidden}},
      {"self_attn.k_proj.weight", {keys, hidden}},
      {"self_attn.v_proj.weight", {keys, hidden}},
      {"self_attn.o_proj.weight", {hidden, queries}},
      {"self_attn.q_proj.bias", {queries}},
      {"self_attn.k_proj.bias", {keys}},
      {"self_attn.v_proj.bias", {keys}},
      {"self_attn.q_norm.weight", {head}},
      {"self_attn.k_norm.weight", {head}},
      {"mlp.gate_proj.weight", {inner, hidden}},
      {"mlp.up_proj.weight", {inner, hidden}},
      {"mlp.down_proj.weight", {hidden, inner}},
      {"mlp.gate.weight", {ExpertCount().value_or(0), hidden}},
      {"mlp.experts.gate_proj.weight", {expert, hidden}},
      {"mlp.experts.up_proj.weight", {expert, hidden}},
      {"mlp.experts.down_proj.weight", {hidden, expert}},
      {"block_sparse_moe.gate.weight", {ExpertCount().value_or(0), hidden}},
      {"block_sparse_moe.experts.w1.weight", {inner, hidden}},
      {"block_sparse_moe.experts.w3.weight", {inner, hidden}},
      {"block_sparse_moe.experts.w2.weight", {hidden, inner}},
  });
  return shapes;
}

void ModelConfig::CheckShapes(std::span<const Tensor> tensors) const {
  constexpr std::string_view k4BitMark = ".4bit.absmax";
  std::unordered_set<std::string_view> packed;
  for (const std::string_view name : tensors | std::views::transform(&Tensor::name)) {
    if (name.ends_with(k4BitMark)) packed.insert(name.substr(0, name.size() - k4BitMark.size()));
  }
  const std::map<std::string_view, Shape> shapes = KnownShapes();
  for (const Tensor& tensor : tensors) {
    const auto expected = shapes.find(WithoutPosition(tensor.name));
    if (expected == shapes.end()) continue;
    // Each way of quantising packs its matrices differently.
    if (is_quantized_ && expected->second.size() > 1) continue;
    if (!Agrees(expected->second, tensor, packed.contains(tensor.name))) {
      Fail(ErrorCode::kInvalid, "tensor {} is {} {}, but {} calls for {}: it is another model's",
           tensor.name, tensor.dtype, FormatShape(tensor.shape), name_,
           FormatShape(expected->second));
    }
  }
  // Whatever the names are, some tensor is as wide as the model.
  const int64_t hidden = Number("hidden_size").value_or(0);
  const auto is_as_wide = [&](const Tensor& t) { return std::ranges::contains(t.shape, hidden); };
  if (hidden > 0 && packed.empty() && std::ranges::none_of(tensors, is_as_wide)) {
    Fail(ErrorCode::kInvalid, "no tensor has the hidden_size {} of {}: it is another model's",
         hidden, name_);
  }
}

}  // namespace shardd
