#include <format>

#include "shardd/store/setup.h"
#include "tools/shardctl/commands.h"
#include "tools/shardctl/output.h"

namespace shardd::ctl {
namespace {

struct Flags {
  std::string folder;
  std::optional<std::string> group;
};

void Init(const Flags& flags, const CommonFlags& common) {
  if (flags.folder.empty()) Fail(ErrorCode::kUsage, "DIR is empty");
  const Store store(flags.folder);
  SetUpStore(store, flags.group.transform(FindGroup));
  const std::string audience = store.audience().Name();
  if (common.json) {
    PrintJson({{"store", store.root().native()}, {"store_id", store.Id()}, {"audience", audience}});
  } else {
    PrintLine(std::format("{} is a store that {} can read", store.root().native(), audience));
  }
}

}  // namespace

void DefineInit(CLI::App& command, const CommonFlags& common) {
  const auto flags = std::make_shared<Flags>();
  command.description("Make a store, or open one to a group");
  command.add_option("DIR", flags->folder, "An empty or new folder, or a store")->required();
  command.add_option("--group", flags->group, "Whose members may all read it and import into it");
  AddExamples(command, {"shardctl init /nas/models --group lab"});
  command.callback([flags, &common] { Init(*flags, common); });
}

}  // namespace shardd::ctl
