#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/digest.h"
#include "shardd/base/duration.h"
#include "shardd/base/error.h"
#include "shardd/base/file_system.h"
#include "shardd/base/size.h"
#include "shardd/format/manifest.h"
#include "shardd/store/audience.h"

namespace shardd {

// A folder of objects, and of the names and holds that keep them, laid out as
// docs/store-format.md says. Any number of threads and hosts may use it at once: all but a name is
// immutable, and everything appears whole or not at all. A folder that does not exist yet reads as
// an empty store.
class Store {
 public:
  static constexpr std::string_view kTemporary = "tmp";
  static constexpr std::string_view kObjects = "objects";
  static constexpr std::string_view kNames = "names";
  static constexpr std::string_view kRemoved = "removed";
  static constexpr std::string_view kHolds = "holds";
  static constexpr std::string_view kMoves = "moves";
  static constexpr std::string_view kTrash = "trash";

  // Fails if the store has a newer format.
  explicit Store(const Path& root, FileSystem& file_system = FileSystem::Real());

  // Does not touch the folder, which may hang.
  static Store Unchecked(const Path& root);

  // Makes the store if it is not there. Call it before any method that writes.
  void Create() const;
  // Fails if the folder holds anything that a store would not.
  void CheckIsOnlyAStore() const;

  const Path& root() const { return root_; }
  FileSystem& file_system() const { return file_system_; }
  Audience audience() const { return Audience::Of(root_); }
  // Tells this store from any other. Empty until it is created.
  std::string Id() const;
  // Every folder below the root, parents first.
  std::vector<Path> Folders() const;

  // Makes this host forget what it has cached of a folder, missing names included. Returns the
  // time by the file server's clock, or by this host's if the folder cannot be written.
  Duration Refresh(const Path& folder) const;
  // The names in a folder at this moment, hidden ones left out.
  std::vector<std::string> ListAfresh(const Path& folder) const;

  bool IsPresent(const Path& path) const;
  std::optional<std::string> ReadIfPresent(const Path& path) const;
  // Writes a small file durably. Without `replace`, fails with kExists if the name is taken.
  void PutFile(const Path& path, std::string_view content, bool replace) const;

  std::vector<Path> ObjectFolders() const;
  Path PathOf(const Digest& object) const;
  // Finds the object in the trash too.
  File OpenObject(const Digest& object, bool direct = false) const;
  // For objects that are named by the SHA-256 of all their bytes, which it checks.
  std::string ReadSmallObject(const Digest& object) const;
  // A model's id is the SHA-256 of its manifest.
  Manifest ReadManifest(const Digest& id) const;

  // Sees that each object is durably in place, taking it back from the trash if need be. From then
  // on, a hold that was made before this call keeps it. Fails with kNotFound if one is gone.
  void Secure(std::span<const Digest> objects) const;

 private:
  Store(const Path& root, FileSystem* file_system);

  Path root_;
  FileSystem& file_system_;
};

// Runs `work`, and returns false if it fails because something is not there.
template <typename Work>
bool UnlessMissing(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    return false;
  }
}

}  // namespace shardd
