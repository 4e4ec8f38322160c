#include <ranges>

#include "shardd/checkpoint/checkpoint.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

using enum ErrorCode;
using Shapes = std::map<std::string, Shape>;

Shapes LlamaLayer() {
  return {{"input_layernorm.weight", {8}},     {"post_attention_layernorm.weight", {8}},
          {"self_attn.q_proj.weight", {8, 8}}, {"self_attn.k_proj.weight", {4, 8}},
          {"self_attn.v_proj.weight", {4, 8}}, {"self_attn.o_proj.weight", {8, 8}},
          {"mlp.gate_proj.weight", {6, 8}},    {"mlp.up_proj.weight", {6, 8}},
          {"mlp.down_proj.weight", {8, 6}}};
}

struct AirllmSplit : testing::Test {
  AirllmSplit() { WriteConfig(parent); }

  // Of a key that appears twice, the last counts.
  static void WriteConfig(const Path& folder, const std::string& more = "") {
    WriteFile(folder / "config.json",
              R"({"model_type":"llama","hidden_size":8,"intermediate_size":6,"vocab_size":10,
                  "num_attention_heads":2,"num_key_value_heads":1,"num_hidden_layers":2)" +
                  more + "}");
  }

  void WriteIndex(std::vector<std::string> names = {}) const {
    for (const auto& [module, shapes] : modules) {
      for (const auto& [key, shape] : shapes) names.push_back(std::format("{}.{}", module, key));
    }
    std::string map;
    for (const std::string& name : names) map += std::format(R"(,"{}":"gone.safetensors")", name);
    WriteFile(parent / "model.safetensors.index.json", R"({"weight_map":{)" + map.substr(1) + "}}");
  }

  void WriteSplit() const {
    remove_all(split);
    for (const auto& [module, shapes] : modules) {
      std::vector<TensorEntry> tensors;
      for (const auto& [key, shape] : shapes) {
        tensors.push_back({std::format("{}.{}", module, key), "U8", shape});
      }
      std::string file = LayOutSafetensors(tensors);
      if (!tensors.empty()) file.resize(tensors.back().offset + tensors.back().size);
      WriteFile(split / (module + ".safetensors"), file);
      WriteFile(split / (module + ".safetensors.done"), "");
    }
  }

  void CompressTo4Bits() {
    for (Shapes& shapes : modules | std::views::values) {
      for (const auto& [key, shape] : Shapes(shapes)) {
        shapes[key] = {static_cast<int64_t>(ElementCount(shape) / 2), 1};
        for (const char* part : {"absmax", "quant_map", "quant_state.bitsandbytes__nf4"}) {
          shapes[key + ".4bit." + part] = {1};
        }
      }
    }
  }

  Checkpoint Read() const {
    WriteSplit();
    return Checkpoint::Read(Folder(split));
  }

  testing::AssertionResult IsRefused(ErrorCode code, std::string_view words) const {
    return FailsWith(code, words, [&] { Read(); });
  }

  testing::AssertionResult IsRefusedAsItIs(ErrorCode code, std::string_view words) const {
    return FailsWith(code, words, [&] { Checkpoint::Read(Folder(split)); });
  }

  Scratch scratch;
  Path parent = scratch / "model";
  Path split = parent / "splitted_model";
  std::map<std::string, Shapes> modules = {{"model.embed_tokens", {{"weight", {10, 8}}}},
                                           {"model.layers.0", LlamaLayer()},
                                           {"model.layers.1", LlamaLayer()},
                                           {"model.norm", {{"weight", {8}}}},
                                           {"lm_head", {{"weight", {10, 8}}}}};
};

TEST_F(AirllmSplit, TakesItsSmallFilesFromTheFolderAbove) {
  WriteFile(parent / "tokenizer.json", "{}");
  const Checkpoint checkpoint = Read();
  EXPECT_EQ(checkpoint.manifest.tensors.size(), 21U);
  EXPECT_TRUE(checkpoint.small_files.contains("tokenizer.json"));
}

TEST_F(AirllmSplit, NeedsToBeToldWhereItsConfigIsWhenItIsElsewhere) {
  split = scratch / "any name";
  EXPECT_TRUE(IsRefused(kNotFound, "--config-from"));
  const Folder config_from(parent);
  EXPECT_EQ(Checkpoint::Read(Folder(split), &config_from).manifest.files.size(), 1U);
}

TEST_F(AirllmSplit, IsPointedOutWhenTheOriginalIsGone) {
  WriteSplit();
  WriteFile(parent / "model.safetensors.index.json",
            R"({"weight_map":{"a":"gone.safetensors","b":"last.safetensors"}})");
  WriteFile(parent / "last.safetensors", SafetensorsOf({{"b", "1"}}));
  EXPECT_TRUE(FailsWith(kNotFound, split.native(), [&] { Checkpoint::Read(Folder(parent)); }));
}

TEST_F(AirllmSplit, HasMarkersForAllOfItsFilesOrForNone) {
  WriteSplit();
  remove(split / "lm_head.safetensors.done");
  EXPECT_TRUE(IsRefusedAsItIs(kCorrupt, "no lm_head.safetensors.done"));
  for (const auto& [module, shapes] : modules) remove(split / (module + ".safetensors.done"));
  EXPECT_EQ(Checkpoint::Read(Folder(split)).weight_files.size(), 5U);
}

TEST_F(AirllmSplit, IsNotTrustedForItsMarkers) {
  const Path file = split / "model.layers.1.safetensors";
  WriteSplit();
  resize_file(file, file_size(file) - 1);
  EXPECT_TRUE(IsRefusedAsItIs(kCorrupt, "model.layers.1.safetensors: it is truncated"));
  remove(file);
  EXPECT_TRUE(IsRefusedAsItIs(kNotFound, "model.layers.1.safetensors is missing"));
  create_symlink(scratch / "deleted", file);
  EXPECT_TRUE(IsRefusedAsItIs(kNotFound, "model.layers.1.safetensors"));
  remove(file);
  WriteFile(file, SafetensorsOf({{"model.layers.10.a", "1"}}));
  EXPECT_TRUE(IsRefusedAsItIs(kInvalid, "belongs to another module"));
  modules["model.layers.1"].clear();
  EXPECT_TRUE(IsRefused(kInvalid, "model.layers.1.safetensors is empty"));
}

TEST_F(AirllmSplit, RefusesFilesThatItWouldOtherwiseDrop) {
  for (const char* name : {"model.layers.1.ple.ngram_embedding.mmap", "model.norm.mlx.npz"}) {
    WriteSplit();
    WriteFile(split / name, "");
    EXPECT_TRUE(IsRefusedAsItIs(kUnsupported, name));
  }
}

TEST_F(AirllmSplit, NeedsEveryModule) {
  for (const auto& [module, shapes] : auto(modules)) {
    modules.erase(module);
    EXPECT_TRUE(IsRefused(kNotFound, module + ".safetensors"));
    modules[module] = shapes;
  }
  modules.erase("lm_head");
  WriteConfig(parent, R"(,"tie_word_embeddings":true)");
  EXPECT_EQ(Read().weight_files.size(), 4U);
}

TEST_F(AirllmSplit, HasAnExtraLayerOnlyIfThatPredictsTokens) {
  modules["model.layers.2"] = {{"eh_proj.weight", {8, 16}}};
  EXPECT_TRUE(IsRefused(kInvalid, "has 3 layers"));
  WriteConfig(parent, R"(,"model_type":"new","num_nextn_predict_layers":1)");
  EXPECT_EQ(Read().weight_files.size(), 6U);
}

TEST_F(AirllmSplit, NeedsEveryTensorOfALayer) {
  modules["model.layers.0"]["self_attn.rotary_emb.inv_freq"] = {2};
  modules["model.layers.1"].erase("mlp.up_proj.weight");
  EXPECT_TRUE(IsRefused(kNotFound, "model.layers.1.mlp.up_proj.weight is missing"));
  modules["model.layers.0"].erase("mlp.up_proj.weight");
  EXPECT_TRUE(IsRefused(kNotFound, "model.layers.0.safetensors lacks mlp.up_proj"));
}

TEST_F(AirllmSplit, NeedsEveryExpert) {
  WriteConfig(parent, R"(,"model_type":"deepseek_v3","n_routed_experts":2)");
  Shapes& layer = modules["model.layers.1"];
  layer["mlp.experts.0.up"] = layer["mlp.experts.0.down"] = {8};
  EXPECT_TRUE(IsRefused(kInvalid, "has 1 experts"));
  layer["mlp.experts.1.up"] = {8};
  EXPECT_TRUE(IsRefused(kNotFound, "model.layers.1.mlp.experts.1.down is missing"));
}

TEST_F(AirllmSplit, RefusesAnotherModelsConfig) {
  for (const char* key :
       {"hidden_size", "vocab_size", "intermediate_size", "num_key_value_heads"}) {
    WriteConfig(parent, std::format(R"(,"{}":2)", key));
    EXPECT_TRUE(IsRefused(kInvalid, "another model's")) << key;
  }
}

TEST_F(AirllmSplit, AssumesLittleOfAnUnknownArchitecture) {
  WriteFile(parent / "config.json", R"({"model_type":"new","hidden_size":99,"limit":[0,Infinity],
      "text_config":{"hidden_size":8,"num_hidden_layers":2,"vocab_size":9}})");
  modules["model.layers.1"].erase("self_attn.k_proj.weight");
  modules["model.layers.1"]["self_attn.q_proj.weight"] = {16, 8};
  modules.erase("lm_head");
  EXPECT_EQ(Read().manifest.tensors.size(), 19U);
}

TEST_F(AirllmSplit, MustMatchTheOriginalsIndex) {
  WriteConfig(parent, R"(,"model_type":"new")");
  for (const char* name : {"model.layers.1.mlp.up_proj.weight_scale_inv", "model.layers.2.a"}) {
    WriteIndex({name});
    EXPECT_TRUE(IsRefused(kNotFound, name));
  }
  WriteIndex({"mtp.norm.weight"});
  EXPECT_TRUE(Read().warnings.at(0).contains("mtp.norm.weight"));
  modules["model.norm"]["bias"] = {8};
  EXPECT_TRUE(IsRefused(kInvalid, "has tensor model.norm.bias"));
}

TEST_F(AirllmSplit, KeepsAndChecksItsCompressedTensors) {
  WriteIndex();
  CompressTo4Bits();
  EXPECT_EQ(Read().manifest.tensors.size(), 4 * 21U);
  modules["model.norm"]["weight"] = {5, 1};
  EXPECT_TRUE(IsRefused(kInvalid, "model.norm.weight is U8 [5, 1]"));
  modules["model.norm"].erase("weight.4bit.absmax");
  EXPECT_TRUE(IsRefused(kNotFound, "model.norm.weight.4bit.absmax is missing"));
}

}  // namespace
}  // namespace shardd
