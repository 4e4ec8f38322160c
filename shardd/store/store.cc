#include "shardd/store/store.h"

#include <algorithm>
#include <array>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/utf8.h"
#include "shardd/format/names.h"

namespace shardd {
namespace {

constexpr int kFormat = 1;
constexpr const char* kFormatFile = "store.json";
constexpr std::array kFolders = {"tmp", "objects", "manifests", "names"};

// A name is one file, so its slashes are kept as a character that names cannot hold.
constexpr char kSlashInFileName = '+';

std::optional<std::string> ReadIfPresent(const Path& path) {
  try {
    return ReadFile(path);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    return std::nullopt;
  }
}

std::string ReadChecked(const Path& path, const Digest& digest) {
  std::string content = ReadFile(path);
  if (Digest::Of(content) != digest) {
    Fail(ErrorCode::kCorrupt, "{} does not match its SHA-256: import the model again to repair it",
         path.native());
  }
  return content;
}

}  // namespace

Store::Store(const Path& root, FileSystem& file_system)
    : root_(absolute(root).lexically_normal()), file_system_(file_system) {
  CheckUtf8(root_, "the store");
  if (std::error_code ignored; exists(root_, ignored) && !is_directory(root_, ignored)) {
    Fail(ErrorCode::kInvalid, "the store {} is not a folder", root_.native());
  }
  Id();
}

std::string Store::Id() const {
  const Path path = root_ / kFormatFile;
  const std::optional<std::string> text = ReadIfPresent(path);
  if (!text) return "";
  Json description = ParseJsonObject(*text, path.native());
  if (description["format"] != kFormat) {
    Fail(ErrorCode::kUnsupported,
         "the store {} has format {}, and this shardd reads {}: upgrade it", root_.native(),
         description["format"].dump(), kFormat);
  }
  if (!description["id"].is_string()) Fail(ErrorCode::kInvalid, "{} has no id", path.native());
  return description["id"];
}

void Store::Create() const {
  file_system_.CreateFolders(root_);
  if (!Id().empty()) return;
  for (const std::string& name : ListFolder(root_)) {
    if (!name.starts_with('.') && name != "lost+found" && name != kFormatFile &&
        !std::ranges::contains(kFolders, name)) {
      Fail(ErrorCode::kExists, "{} is not a store, and already holds {}: name an empty folder",
           root_.native(), name);
    }
  }
  for (const char* folder : kFolders) file_system_.CreateFolders(root_ / folder);
  try {
    PutFile(root_ / kFormatFile, ToText({{"format", kFormat}, {"id", RandomName()}}) + "\n",
            /*replace=*/false);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kExists) throw;  // Else another host made it first.
  }
}

Path Store::PathOf(const Digest& object) const {
  const std::string hex = object.Hex();
  return root_ / "objects" / hex.substr(0, 2) / hex;
}

void Store::PublishObject(PendingFile& file, const Digest& object) const {
  file.Finish();
  AdoptObject(file.file().path(), object);
}

void Store::AdoptObject(const Path& file, const Digest& object) const {
  const Path path = PathOf(object);
  file_system_.CreateFolders(path.parent_path());
  file_system_.Rename(file, path);
  file_system_.Sync(File::Open(path.parent_path()));
  file_system_.Sync(File::Open(root_ / "objects"));
}

void Store::PutSmallObject(std::string_view content) const {
  const Digest object = Digest::Of(content);
  if (ReadIfPresent(PathOf(object)) == content) return;
  PendingFile file(file_system_, temporary_folder());
  file.Write(0, content);
  PublishObject(file, object);
}

std::string Store::ReadSmallObject(const Digest& object) const {
  return ReadChecked(PathOf(object), object);
}

Digest Store::PutManifest(const Manifest& manifest) const {
  const std::string bytes = manifest.Serialize();
  const Digest id = Digest::Of(bytes);
  PutFile(ManifestPath(id), bytes, /*replace=*/true);
  return id;
}

Manifest Store::ReadManifest(const Digest& id) const {
  const std::string bytes = ReadChecked(ManifestPath(id), id);
  return InContext(ManifestPath(id).native(), [&] { return Manifest::Parse(bytes); });
}

std::vector<std::string> Store::Names() const {
  if (Id().empty()) return {};
  std::vector<std::string> names = ListFolder(root_ / "names");
  for (std::string& name : names) std::ranges::replace(name, kSlashInFileName, '/');
  std::erase_if(names, [](const std::string& name) { return !IsModelName(name); });
  return names;
}

std::optional<Digest> Store::Resolve(std::string_view name) const {
  const Path path = NamePath(name);
  const std::optional<std::string> line = ReadIfPresent(path);
  if (!line) return std::nullopt;
  return InContext(path.native(),
                   [&] { return Digest::FromHex(line->substr(0, line->find('\n'))); });
}

void Store::PutName(std::string_view name, const Digest& id, bool replace) const {
  PutFile(NamePath(name), id.Hex() + "\n", replace);
}

Path Store::NamePath(std::string_view name) const {
  CheckModelName(name);
  std::string file(name);
  std::ranges::replace(file, '/', kSlashInFileName);
  return root_ / "names" / file;
}

void Store::PutFile(const Path& path, std::string_view content, bool replace) const {
  PendingFile file(file_system_, temporary_folder());
  file.Write(0, content);
  if (replace) {
    file.Publish(path);
  } else {
    file.PublishNew(path);
  }
}

}  // namespace shardd
