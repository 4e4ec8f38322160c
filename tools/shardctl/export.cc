#include "shardd/client/export.h"

#include <format>

#include "shardd/client/control.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string model;
  std::string folder;
  std::optional<uint64_t> largest_file;
};

void Run(const Flags& flags, const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  v1::OpenRequest request;
  request.set_name(flags.model);
  request.set_all_files(true);
  const OpenedModel model = Control(daemon).Open(request);
  const std::vector<std::string> files =
      Export(daemon, model, flags.folder,
             {.largest_file = flags.largest_file.value_or(ExportOptions().largest_file),
              .listener = ShowProgress()});
  const uint64_t bytes = BytesOf(model.manifest.tensors);
  if (common.json) {
    PrintJson(
        {{"name", flags.model}, {"folder", flags.folder}, {"bytes", bytes}, {"files", files}});
  } else {
    PrintLine(std::format("exported {} to {}: {} in {} files", flags.model, flags.folder,
                          FormatSize(bytes), files.size()));
  }
}

}  // namespace

void DefineExport(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Write a model to a folder that transformers loads");
  AddModel(command, flags->model, "A name in the store")->required();
  command.add_option("DIR", flags->folder, "An empty or new folder")->required();
  AddSizeOption(command, "--max-file-size", flags->largest_file, "Of each file of weights [5GiB]");
  AddExamples(command, {"shardctl export my-tune ./my-tune"});
  command.callback([flags, &common] { Run(*flags, common); });
}

}  // namespace shardd::ctl
