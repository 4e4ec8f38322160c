#include "infer-client/model/decoder.h"

#include <algorithm>

#include "infer-client/model/rope.h"
#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

Heads ReadHeads(const Decoder& decoder, Config& config, int64_t width) {
  const int64_t queries = config.Count("num_attention_heads");
  // An explicit null asks for one key head to each query head.
  const int64_t usual_keys = config.Mentions("num_key_value_heads")
                                 ? queries
                                 : decoder.default_key_heads.value_or(queries);
  const Heads heads{
      .queries = queries,
      .keys = config.Count("num_key_value_heads", usual_keys),
      .size = config.Count("head_dim", decoder.default_head_size.value_or(width / queries))};
  if (heads.queries % heads.keys != 0) {
    Fail(ErrorCode::kInvalid,
         "in {}, num_attention_heads ({}) is no multiple of num_key_value_heads ({})",
         config.name(), heads.queries, heads.keys);
  }
  if (heads.size == 0 || heads.size % 2 != 0) {
    Fail(ErrorCode::kInvalid, "{} implies a head_dim of {}, and RoPE needs an even one",
         config.name(), heads.size);
  }
  return heads;
}

class Describer {
 public:
  Describer(const Decoder& decoder, Config& config, Inventory& inventory)
      : decoder_(decoder),
        config_(config),
        inventory_(inventory),
        width_(config.Count("hidden_size")),
        epsilon_(config.Number("rms_norm_eps", 1e-6)),
        heads_(ReadHeads(decoder, config, width_)) {}

  Architecture Describe() {
    if (config_.Value("hidden_act") != "swish") config_.Require("hidden_act", "silu");
    const int64_t positions = config_.Count("max_position_embeddings", decoder_.default_positions);
    const int64_t vocabulary = config_.Count("vocab_size");
    const std::string embedding = "model.embed_tokens";

    Architecture model{.rope = ReadRope(config_, heads_.size, positions)};
    model.embedding = inventory_.AddTable(embedding + ".weight", vocabulary, width_);
    for (int64_t layer = 0; layer < config_.Count("num_hidden_layers"); ++layer) {
      const std::string prefix = std::format("model.layers.{}.", layer);
      model.blocks.emplace_back(AddAttention(prefix, decoder_.windows(layer)));
      model.blocks.emplace_back(AddMlp(prefix));
    }
    model.norm = AddNorm("model.norm", width_);
    const bool tied =
        config_.Flag("tie_word_embeddings", false) && !inventory_.Has("lm_head.weight");
    model.head = AddLinear(tied ? embedding : "lm_head", vocabulary, width_, /*bias=*/false);
    return model;
  }

 private:
  Attention AddAttention(const std::string& layer, std::optional<int64_t> window) {
    const int64_t queries = heads_.queries * heads_.size;
    const int64_t keys = heads_.keys * heads_.size;
    const bool bias = decoder_.query_key_value_bias;
    Attention block{
        .norm = AddNorm(layer + "input_layernorm", width_),
        .query = AddLinear(layer + "self_attn.q_proj", queries, width_, bias),
        .key = AddLinear(layer + "self_attn.k_proj", keys, width_, bias),
        .value = AddLinear(layer + "self_attn.v_proj", keys, width_, bias),
        .output = AddLinear(layer + "self_attn.o_proj", width_, queries, decoder_.output_bias),
        .heads = heads_};
    block.heads.window = window;
    if (decoder_.query_key_norm) {
      block.query_norm = AddNorm(layer + "self_attn.q_norm", heads_.size);
      block.key_norm = AddNorm(layer + "self_attn.k_norm", heads_.size);
    }
    return block;
  }

  GatedMlp AddMlp(const std::string& layer) {
    const int64_t inner = config_.Count("intermediate_size");
    return {.norm = AddNorm(layer + "post_attention_layernorm", width_),
            .gate = AddLinear(layer + "mlp.gate_proj", inner, width_, decoder_.mlp_bias),
            .up = AddLinear(layer + "mlp.up_proj", inner, width_, decoder_.mlp_bias),
            .down = AddLinear(layer + "mlp.down_proj", width_, inner, decoder_.mlp_bias)};
  }

  Norm AddNorm(const std::string& module, int64_t size) {
    return {.weight = inventory_.AddVector(module + ".weight", size), .epsilon = epsilon_};
  }

  Linear AddLinear(const std::string& module, int64_t outputs, int64_t inputs, bool bias) {
    Linear linear{.weight = inventory_.AddMatrix(module + ".weight", outputs, inputs)};
    if (bias) linear.bias = inventory_.AddVector(module + ".bias", outputs);
    return linear;
  }

  const Decoder& decoder_;
  Config& config_;
  Inventory& inventory_;
  int64_t width_;
  double epsilon_;
  Heads heads_;
};

}  // namespace

Architecture DescribeDecoder(const Decoder& decoder, Config& config, Inventory& inventory) {
  return Describer(decoder, config, inventory).Describe();
}

Windows ReadWindows(Config& config, bool enabled, int64_t first_sliding_layer) {
  constexpr int64_t kUsualWindow = 4096;
  constexpr const char* kSliding = "sliding_attention";
  const bool turned_off =
      config.Value("sliding_window").is_null() && config.Mentions("sliding_window");
  std::optional<int64_t> window;
  if (enabled && !turned_off) window = config.Count("sliding_window", kUsualWindow);

  const Json& types = config.Value("layer_types");
  if (!types.is_null()) {
    const auto is_known = [&](const Json& type) {
      return type == "full_attention" || (type == kSliding && window);
    };
    if (!types.is_array() || std::ssize(types) != config.Count("num_hidden_layers") ||
        !std::ranges::all_of(types, is_known)) {
      config.Refuse("layer_types",
                    "each layer must be full_attention, or sliding_attention with a window in use");
    }
  }
  return [=](int64_t layer) {
    const bool slides = types.is_null() ? layer >= first_sliding_layer : types[layer] == kSliding;
    return slides ? window : std::nullopt;
  };
}

}  // namespace shardd::infer
