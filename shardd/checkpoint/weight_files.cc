#include "shardd/checkpoint/weight_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <ranges>

#include "shardd/base/error.h"
#include "shardd/checkpoint/airllm_split.h"
#include "shardd/checkpoint/small_files.h"

namespace shardd {
namespace {

using Names = std::vector<std::string>;

// One way of saving a model. Those that are not names are patterns.
struct Convention {
  const char* single_file;
  const char* index;
  const char* other_indexes;  // Such as model.safetensors.index.fp16.json.
  const char* files;
  bool is_torch;
};

constexpr const char* kTorchFiles = "pytorch_model*.bin";

// Mistral's consolidated files repeat the weights under names that transformers does not know.
constexpr auto kConventions = std::to_array<Convention>({
    {"model.safetensors", "model.safetensors.index.json", "*.safetensors*.index*.json",
     "*.safetensors", false},
    {"pytorch_model.bin", "pytorch_model.bin.index.json", "*.bin.index*.json", kTorchFiles, true},
    {"consolidated.safetensors", "consolidated.safetensors.index.json",
     "consolidated*.safetensors.index*.json", "consolidated*.safetensors", false},
});

Names Matching(const Names& names, const char* pattern) {
  const bool wants_consolidated = std::string_view(pattern).starts_with("consolidated");
  return names | std::views::filter([&](const std::string& name) {
           return NameMatches(name, {pattern}) &&
                  name.starts_with("consolidated") == wants_consolidated &&
                  !NameMatches(name,
                               {"adapter*", "*lora_weights*", "*optimizer*", "*optim_states*",
                                "scheduler*", "rng_state*", "training_args*", "random_states*"});
         }) |
         std::ranges::to<Names>();
}

// With no index, a name like model-00002-of-00005.safetensors is all that shows a file is missing.
void CheckSeriesAreWhole(const Names& files) {
  std::unordered_map<std::string, size_t> seen;
  const auto series = [](const std::string& name) {
    const size_t of = name.rfind("-of-");
    if (of == std::string::npos) return std::string();
    return name.substr(0, name.find_last_not_of("0123456789", of - 1) + 1) + "*" + name.substr(of);
  };
  for (const std::string& name : files) ++seen[series(name)];
  for (const auto& [pattern, count] : seen) {
    if (pattern.empty()) continue;
    const std::string_view rest = std::string_view(pattern).substr(pattern.rfind("-of-") + 4);
    size_t total = 0;
    std::from_chars(rest.data(), rest.data() + rest.size(), total);
    if (count < total) {
      Fail(ErrorCode::kNotFound, "only {} of the {} files {} are there", count, total, pattern);
    }
  }
}

class Search {
 public:
  explicit Search(const Source& source) : source_(source), names_(source.Names()) {}

  WeightFiles Run() {
    const bool is_split = LooksLikeSplit(names_);
    for (const Convention& convention : kConventions) {
      if (std::optional<WeightFiles> found = Try(convention, is_split)) {
        found->is_torch = convention.is_torch;
        return *std::move(found);
      }
      if (is_split) {
        SplitFiles split = SplitFiles::Of(names_);
        return {.index = {.files = std::move(split.modules)},
                .is_airllm_split = true,
                .companions = std::move(split.markers)};
      }
    }
    FailWithoutWeights();
  }

 private:
  bool Has(const std::string& name) const { return std::ranges::binary_search(names_, name); }

  uint64_t BytesOf(const Names& files) const {
    uint64_t bytes = 0;
    for (const std::string& name : files) bytes += source_.Size(name);
    return bytes;
  }

  // Beside a PyTorch model, files too small to be that model at any precision add something to it,
  // such as a value head.
  bool AreAddOns(const Names& files) const {
    const Names torch = Matching(names_, kTorchFiles);
    return !torch.empty() && 16 * BytesOf(files) < BytesOf(torch);
  }

  std::optional<WeightFiles> Try(const Convention& convention, bool is_split) {
    Names files = Matching(names_, convention.files);
    if (Has(convention.single_file)) {
      // An index beside it is left from an earlier save, unless it adds files to this one.
      if (files.size() > 1 && Has(convention.index)) {
        WeightIndex index = WeightIndex::Read(source_, convention.index);
        if (std::ranges::contains(index.files, convention.single_file)) {
          return FromIndex(std::move(index));
        }
      }
      return WeightFiles{.index = {.files = {convention.single_file}}};
    }
    const Names indexes = Has(convention.index) ? Names{convention.index}
                                                : Matching(names_, convention.other_indexes);
    std::optional<WeightFiles> found;
    for (const std::string& name : indexes) {
      std::optional<WeightFiles> other = FromIndex(WeightIndex::Read(source_, name));
      if (found && other) {
        Fail(ErrorCode::kInvalid, "both {} and {} list weights: rename the one to use to {}",
             found->index.name, name, convention.index);
      }
      if (other) found = std::move(other);
    }
    if (!indexes.empty() || files.empty() || is_split || AreAddOns(files)) return found;
    CheckSeriesAreWhole(files);
    return WeightFiles{.index = {.files = std::move(files)}};
  }

  // Nothing, if none of its files is there: people fetch all of the JSON, and one kind of weights.
  std::optional<WeightFiles> FromIndex(WeightIndex index) {
    const auto has = [&](const std::string& name) { return Has(name); };
    const auto absent = std::ranges::find_if_not(index.files, has);
    if (absent == index.files.end()) {
      Names companions = {index.name};
      return WeightFiles{.index = std::move(index), .companions = std::move(companions)};
    }
    const std::string complaint =
        std::format("{} names {}, which is not there", index.name, absent->substr(0, 255));
    if (std::ranges::any_of(index.files, has)) Fail(ErrorCode::kNotFound, "{}", complaint);
    if (complaint_.empty()) complaint_ = complaint;
    return std::nullopt;
  }

  [[noreturn]] void FailWithoutWeights() const {
    if (!complaint_.empty()) Fail(ErrorCode::kNotFound, "{}", complaint_);
    for (const std::string& name : names_) {
      const char* kind = nullptr;
      if (NameMatches(name, {"*.gguf"})) kind = "GGUF";
      if (NameMatches(name, {"adapter_model.*", "adapters.*"})) kind = "an adapter, not a model";
      if (NameMatches(name, {"consolidated*.pth"})) kind = "in Meta's own format";
      if (NameMatches(name, {"*.onnx"})) kind = "ONNX";
      if (NameMatches(name, {"tf_model*.h5"})) kind = "for TensorFlow";
      if (NameMatches(name, {"flax_model*.msgpack"})) kind = "for Flax";
      if (kind != nullptr) {
        Fail(ErrorCode::kUnsupported,
             "{} is {}: a model's safetensors files or its pytorch_model.bin are needed", name,
             kind);
      }
    }
    Fail(ErrorCode::kNotFound, "there is no .safetensors file and no pytorch_model.bin");
  }

  const Source& source_;
  Names names_;
  std::string complaint_;  // About the first index whose files are all missing.
};

}  // namespace

WeightFiles WeightFiles::Find(const Source& source) { return Search(source).Run(); }

}  // namespace shardd
