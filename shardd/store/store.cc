#include "shardd/store/store.h"

#include <algorithm>
#include <map>
#include <set>

#include "shardd/base/json.h"
#include "shardd/base/utf8.h"
#include "shardd/store/trash.h"

namespace shardd {
namespace {

constexpr int kFormat = 1;
constexpr std::string_view kFormatFile = "store.json";
constexpr std::array kFolders = {Store::kTemporary, Store::kObjects, Store::kNames, Store::kRemoved,
                                 Store::kHolds,     Store::kMoves,   Store::kTrash};

// gc on another host may move an object to the trash and back while it is being looked for.
constexpr int kSearches = 4;

}  // namespace

Store::Store(const Path& root, FileSystem* file_system)
    : root_((absolute(root) / "").lexically_normal().parent_path()), file_system_(*file_system) {
  CheckUtf8(root_, "the store");
}

Store Store::Unchecked(const Path& root) { return {root, &FileSystem::Real()}; }

Store::Store(const Path& root, FileSystem& file_system) : Store(root, &file_system) {
  if (std::error_code ignored; exists(root_, ignored) && !is_directory(root_, ignored)) {
    Fail(ErrorCode::kInvalid, "the store {} is not a folder", root_.native());
  }
  Id();
}

std::string Store::Id() const {
  const Path path = root_ / kFormatFile;
  std::optional<std::string> text = ReadIfPresent(path);
  // Listing the folder ends this host's memory that the file was missing.
  if (!text && UnlessMissing([&] { file_system_.List(root_); })) text = ReadIfPresent(path);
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
  if (!Id().empty()) {
    file_system_.SyncFolder(root_);  // Its maker may have died just before it did.
    return;
  }
  file_system_.CreateFolders(root_, S_IRWXU);
  CheckIsOnlyAStore();
  const Audience readers = audience();
  for (const Path& folder : Folders()) {
    file_system_.CreateFolders(folder);
    readers.AdmitToFolder(file_system_, folder);
  }
  for (const Path& folder : {root_ / kObjects, root_}) file_system_.SyncFolder(folder);
  if (access(root_.parent_path().c_str(), R_OK) == 0) file_system_.SyncFolder(root_.parent_path());
  try {
    PutFile(root_ / kFormatFile, ToText({{"format", kFormat}, {"id", RandomName()}}) + "\n",
            /*replace=*/false);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kExists) throw;  // Else another host made it first.
  }
}

void Store::CheckIsOnlyAStore() const {
  for (const std::string& name : file_system_.List(root_)) {
    if (!name.starts_with('.') && name != "lost+found" && name != kFormatFile &&
        !std::ranges::contains(kFolders, name)) {
      Fail(ErrorCode::kExists, "{} is not a store, and already holds {}: name an empty folder",
           root_.native(), name);
    }
  }
}

std::vector<Path> Store::Folders() const {
  std::vector<Path> folders;
  folders.reserve(kFolders.size());
  for (const std::string_view name : kFolders) folders.push_back(root_ / name);
  folders.append_range(ObjectFolders());
  return folders;
}

// A client trusts what it has cached of a folder until it changes that folder itself.
Duration Store::Refresh(const Path& folder) const {
  try {
    return Duration(PendingFile(file_system_, folder).file().Version().modified_ns);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDenied && error.code() != ErrorCode::kExhausted) throw;
  }
  file_system_.Open(folder);  // NFS asks the server then, unless it is mounted with nocto.
  return WallTime();
}

std::vector<std::string> Store::ListAfresh(const Path& folder) const {
  Refresh(folder);
  std::vector<std::string> names = file_system_.List(folder);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  return names;
}

std::optional<std::string> Store::ReadIfPresent(const Path& path) const {
  std::optional<std::string> content;
  UnlessMissing([&] {
    const File file = file_system_.Open(path);
    content = file.Read(0, file.Version().size);
  });
  return content;
}

void Store::PutFile(const Path& path, std::string_view content, bool replace) const {
  PendingFile file(file_system_, root_ / kTemporary);
  audience().AdmitToFile(file_system_, file.file().path());
  file.Write(0, content);
  if (replace) {
    file.Publish(path);
  } else {
    file.PublishNew(path);
  }
}

std::vector<Path> Store::ObjectFolders() const {
  std::vector<Path> folders;
  for (const char digit : std::string_view("0123456789abcdef")) {
    folders.push_back(root_ / kObjects / std::string(1, digit));
  }
  return folders;
}

Path Store::PathOf(const Digest& object) const {
  const std::string hex = object.Hex();
  return root_ / kObjects / hex.substr(0, 1) / hex;
}

File Store::OpenObject(const Digest& object, bool direct) const {
  const Path path = PathOf(object);
  std::optional<File> file;
  const auto opens = [&](const Path& place) {
    return UnlessMissing([&] { file = file_system_.Open(place, direct); });
  };
  for (int search = 0; search < kSearches && !opens(path); ++search) {
    for (const Trashed& entry : ListTrash(*this)) {
      if (entry.object == object && opens(entry.path)) return std::move(*file);
    }
    Refresh(path.parent_path());
  }
  return file ? std::move(*file) : file_system_.Open(path, direct);
}

std::string Store::ReadSmallObject(const Digest& object) const {
  const File file = OpenObject(object);
  std::string content = file.Read(0, file.Version().size);
  if (Digest::Of(content) != object) {
    Fail(ErrorCode::kCorrupt, "{} does not match its SHA-256: import the model again to repair it",
         file.path().native());
  }
  return content;
}

Manifest Store::ReadManifest(const Digest& id) const {
  const std::string bytes = ReadSmallObject(id);
  return InContext(PathOf(id).native(), [&] { return Manifest::Parse(bytes); });
}

void Store::Secure(std::span<const Digest> objects) const {
  std::set<Path> folders;
  for (const Digest& object : objects) folders.insert(PathOf(object).parent_path());
  std::set<Digest> missing(std::from_range, objects);
  for (int search = 0;; ++search) {
    for (const Path& folder : folders) Refresh(folder);
    std::erase_if(missing, [&](const Digest& object) { return IsPresent(PathOf(object)); });
    if (missing.empty()) break;
    if (search == kSearches) {
      Fail(ErrorCode::kNotFound, "the object {} is gone", PathOf(*missing.begin()).native());
    }
    for (const Trashed& entry : ListTrash(*this)) {
      if (missing.contains(entry.object)) TakeBack(*this, entry);
    }
  }
  for (const Path& folder : folders) file_system_.SyncFolder(folder);
}

bool Store::IsPresent(const Path& path) const {
  return UnlessMissing([&] { file_system_.Open(path); });
}

}  // namespace shardd
