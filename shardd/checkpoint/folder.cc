#include "shardd/checkpoint/folder.h"

#include <unistd.h>

#include <ranges>

#include "shardd/base/error.h"

namespace shardd {

Folder::Folder(const Path& path) : origin_(path) {
  for (const std::string& name : ListFolder(path)) {
    std::error_code ignored;
    if (!is_directory(path / name, ignored)) Add(name, path / name);
  }
}

Folder::Folder(std::string origin, const std::map<std::string, Path>& files)
    : origin_(std::move(origin)) {
  for (const auto& [name, file] : files) Add(name, file);
}

std::vector<std::string> Folder::Names() const {
  return entries_ | std::views::keys | std::ranges::to<std::vector>();
}

std::string Folder::Read(const std::string& name, uint64_t offset, size_t length) const {
  const File file = File::Open(PathOf(name));
  std::string bytes = file.Read(offset, length);
  CheckUnchanged(name, file);
  return bytes;
}

FileVersion Folder::VersionOf(const std::string& name) const {
  if (const std::optional<FileVersion>& version = EntryOf(name).version) return *version;
  if (access(PathOf(name).c_str(), R_OK) != 0) FailSystem("open", PathOf(name).native());
  Fail(ErrorCode::kInvalid, "{} is not a regular file", PathOf(name).native());
}

void Folder::CheckUnchanged(const std::string& name, const File& file) const {
  if (file.Version() != VersionOf(name)) {
    Fail(ErrorCode::kCorrupt, "{} changed while it was in use: run the command again",
         file.path().native());
  }
}

void Folder::Add(const std::string& name, const Path& file) {
  std::error_code ignored;
  const bool readable = is_regular_file(file, ignored) && access(file.c_str(), R_OK) == 0;
  entries_[name] = {.path = file,
                    .version = readable ? std::optional(File::Open(file).Version()) : std::nullopt};
}

const Folder::Entry& Folder::EntryOf(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) Fail(ErrorCode::kNotFound, "{} has no file {}", origin_, name);
  return found->second;
}

}  // namespace shardd
