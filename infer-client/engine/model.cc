#include "infer-client/engine/model.h"

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/format/names.h"

namespace shardd::infer {
namespace {

std::vector<std::string> SmallFiles() {
  return {"config.json",           "generation_config.json",  "tokenizer.json",
          "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
          "chat_template.json"};
}

Network Understand(const std::string& name, const OpenedModel& opened) {
  return InContext(name, [&] {
    const std::string* config = opened.FindFile("config.json");
    if (config == nullptr) Fail(ErrorCode::kNotFound, "there is no config.json");
    return Network(opened.manifest, *config);
  });
}

Model Assemble(const std::string& name, Daemon daemon, OpenedModel opened) {
  Network network = Understand(name, opened);
  return {.daemon = std::move(daemon), .opened = std::move(opened), .network = std::move(network)};
}

// A Hub id may simply not have been imported yet.
std::optional<OpenedModel> FindInStore(const Daemon& daemon, const std::string& name) {
  try {
    return daemon.Open(name, SmallFiles());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound || !IsHubId(name)) throw;
    return std::nullopt;
  }
}

OpenedModel FetchFromHub(const Daemon& daemon, const std::string& id, Model::Need need) {
  const HubId hub{.id = id};
  OpenedModel described = daemon.OpenSource(hub, SmallFiles());
  if (need == Model::Need::kDescription) return described;
  Understand(id, described);  // Before a download of hours, and not after it.
  LogInfo(std::format("importing {} ({}) into {}", id,
                      FormatSize(BytesOf(described.manifest.tensors)), daemon.Status().store));
  daemon.Import(hub, ShowProgress());
  return daemon.Open(id, SmallFiles());
}

}  // namespace

Model Model::Open(const std::string& name, const DaemonFlags& flags, Need need) {
  std::error_code ignored;
  if (std::filesystem::is_directory(name, ignored)) {
    Daemon daemon = Daemon::StartPrivate(std::nullopt);
    OpenedModel opened = daemon.OpenSource(Path(name), SmallFiles());
    return Assemble(name, std::move(daemon), std::move(opened));
  }
  if (!IsModelName(name)) {
    Fail(ErrorCode::kNotFound, "{} is neither a checkpoint's folder nor a model's name", name);
  }
  Daemon daemon = flags.Connect();
  std::optional<OpenedModel> opened = FindInStore(daemon, name);
  if (!opened && !daemon.is_private()) {
    LogInfo(
        std::format("the daemon at {} has no {}: using your own store", daemon.address(), name));
    daemon = flags.StartPrivate();
    opened = FindInStore(daemon, name);
  }
  if (!opened) opened = FetchFromHub(daemon, name, need);
  return Assemble(name, std::move(daemon), std::move(*opened));
}

std::optional<Tokenizer> Model::LoadTokenizer() const {
  const std::string* json = opened.FindFile("tokenizer.json");
  if (json == nullptr) return std::nullopt;
  return Tokenizer(*json);
}

}  // namespace shardd::infer
