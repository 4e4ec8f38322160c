#include <format>

#include "shardd/base/size.h"
#include "shardd/base/table.h"
#include "shardd/format/summary.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string model;
  bool tensors = false;
};

OrderedJson Describe(const v1::ModelSummary& summary, const Manifest& manifest) {
  OrderedJson json = ToJson(summary);
  for (const SmallFile& file : manifest.files) {
    json["files"].push_back(
        {{"name", file.name}, {"bytes", file.size}, {"object", file.object.Hex()}});
  }
  for (const Shard& shard : manifest.shards) {
    for (const Tensor& tensor : manifest.TensorsOf(shard)) {
      json["tensors"].push_back({{"name", tensor.name},
                                 {"shard", shard.name},
                                 {"dtype", tensor.dtype},
                                 {"shape", tensor.shape},
                                 {"bytes", tensor.size},
                                 {"sha256", tensor.digest.Hex()},
                                 {"object", tensor.object.Hex()},
                                 {"offset", tensor.offset}});
    }
  }
  return json;
}

Table ShardTable(const Manifest& manifest) {
  Table table = {{"SHARD", "TENSORS", "SIZE"}};
  for (const Shard& shard : manifest.shards) {
    table.push_back(
        {shard.name, std::to_string(shard.count), FormatSize(BytesOf(manifest.TensorsOf(shard)))});
  }
  return table;
}

Table TensorTable(const Manifest& manifest) {
  Table table = {{"TENSOR", "DTYPE", "SHAPE", "SIZE"}};
  for (const Tensor& tensor : manifest.tensors) {
    table.push_back(
        {tensor.name, tensor.dtype, FormatShape(tensor.shape), FormatSize(tensor.size)});
  }
  return table;
}

void Show(const Flags& flags, const CommonFlags& common) {
  const OpenedModel model = common.daemon.Connect().Open(flags.model, {});
  const v1::ModelSummary summary = Summarize(flags.model, model.id, model.manifest);
  if (common.json) {
    PrintJson(Describe(summary, model.manifest));
    return;
  }
  std::string files;
  for (const SmallFile& file : model.manifest.files)
    files += (files.empty() ? "" : " ") + file.name;
  Print(FormatTable(
      {{"name", summary.name()},
       {"id", model.id.Hex()},
       {"origin", summary.origin()},
       {"size", FormatSize(summary.bytes())},
       {"parameters", std::format("{} in {}", FormatCount(summary.parameters()), summary.dtype())},
       {"files", files}}));
  Print("\n" +
        FormatTable(flags.tensors ? TensorTable(model.manifest) : ShardTable(model.manifest)));
}

}  // namespace

void DefineShow(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Show a model's origin, files and shards");
  AddModel(command, flags->model, "A name in the store")->required();
  command.add_flag("--tensors", flags->tensors, "List every tensor, in place of the shards");
  AddExamples(command, {"shardctl show Qwen/Qwen3-8B", "shardctl show my-tune --tensors"});
  command.callback([flags, &common] { Show(*flags, common); });
}

}  // namespace shardd::ctl
