#include "shardd/checkpoint/folder.h"

#include <unistd.h>

#include <ranges>

#include "shardd/base/error.h"

namespace shardd {

Folder::Folder(const Path& path) : path_(path) {
  for (const std::string& name : ListFolder(path)) {
    std::error_code ignored;
    const Path file = PathOf(name);
    if (is_directory(file, ignored)) continue;
    const bool readable = is_regular_file(file, ignored) && access(file.c_str(), R_OK) == 0;
    versions_[name] = readable ? std::optional(File::Open(file).Version()) : std::nullopt;
  }
}

std::vector<std::string> Folder::Names() const {
  return versions_ | std::views::keys | std::ranges::to<std::vector>();
}

std::string Folder::Read(const std::string& name, uint64_t offset, size_t length) const {
  const File file = File::Open(PathOf(name));
  std::string bytes = file.Read(offset, length);
  CheckUnchanged(file);
  return bytes;
}

FileVersion Folder::VersionOf(const std::string& name) const {
  if (const std::optional<FileVersion>& version = versions_.at(name)) return *version;
  if (access(PathOf(name).c_str(), R_OK) != 0) FailSystem("open", PathOf(name).native());
  Fail(ErrorCode::kInvalid, "{} is not a regular file", PathOf(name).native());
}

void Folder::CheckUnchanged(const File& file) const {
  if (file.Version() != VersionOf(file.path().filename())) {
    Fail(ErrorCode::kCorrupt, "{} changed while it was in use: run the command again",
         file.path().native());
  }
}

}  // namespace shardd
