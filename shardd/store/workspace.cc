#include "shardd/store/workspace.h"

#include "shardd/base/log.h"
#include "shardd/base/process_tag.h"
#include "shardd/store/file_name.h"

namespace shardd {
namespace {

constexpr std::chrono::minutes kHeartbeat(1);
constexpr std::chrono::minutes kSilence(10);

Path NameFor(const Path& stem, std::string_view tag) {
  return std::format("{}.{}.{}", stem.native(), tag, RandomName());
}

}  // namespace

Workspace::Workspace(const Store& store, const std::string& job)
    : file_system_(store.file_system()),
      // Its files are their writer's, so only that user could go on with them.
      stem_(store.root() / Store::kTemporary /
            Digest::Of(std::format("{} {}", geteuid(), job)).Hex()),
      path_(NameFor(stem_, ProcessTag())) {
  const Path folder = stem_.parent_path();
  const Duration now = store.Refresh(folder);
  for (const std::string& name : file_system_.List(folder)) {
    if (FieldOf(name, 0) == stem_.filename() &&
        IsAbandoned(folder / name, FieldOf(name, 1), now - kSilence) &&
        UnlessMissing([&] { file_system_.Rename(folder / name, path_); })) {
      break;
    }
  }
  file_system_.CreateFolders(path_, S_IRWXU);
  file_system_.Touch(path_);
  store.audience().AdmitToFolder(file_system_, path_);
  for (const std::string& name : file_system_.List(path_)) {
    if (name.starts_with('.')) file_system_.Discard(path_ / name);  // It was half written.
  }
  heartbeat_.emplace(kHeartbeat, [this] { file_system_.Touch(path_); });
}

Workspace::~Workspace() {
  if (!heartbeat_) return;
  try {
    if (file_system_.List(path_).empty()) {
      Discard();
    } else {
      heartbeat_.reset();
      file_system_.Rename(path_, NameFor(stem_, kNoProcess));
    }
  } catch (const std::exception& error) {
    LogWarning(std::string("an import's files stay until gc removes them: ") + error.what());
  }
}

void Workspace::Discard() {
  heartbeat_.reset();
  file_system_.Discard(path_);
}

bool Workspace::IsLitter(const Path& path, Duration now, Duration grace) {
  const std::string name = path.filename();
  return IsAbandoned(path, FieldOf(name, 1), now - kSilence) &&
         (grace == Duration() || IsUntouchedSince(path, now - grace));
}

}  // namespace shardd
