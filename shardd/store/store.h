#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/digest.h"
#include "shardd/base/file_system.h"
#include "shardd/format/manifest.h"

namespace shardd {

// A folder of objects, manifests and names, laid out as docs/store.md says. Any number of threads
// and hosts may use it at once: all but a name is immutable, and everything appears whole or not
// at all. A folder that does not exist yet reads as an empty store.
class Store {
 public:
  // Fails if the store has a newer format.
  explicit Store(const Path& root, FileSystem& file_system = FileSystem::Real());

  // Makes the store if it is not there. Call it before any method that writes.
  void Create() const;

  const Path& root() const { return root_; }
  FileSystem& file_system() const { return file_system_; }
  Path temporary_folder() const { return root_ / "tmp"; }
  // Tells this store from any other. Empty until it is created.
  std::string Id() const;

  Path PathOf(const Digest& object) const;
  void PublishObject(PendingFile& file, const Digest& object) const;
  // Takes in a durable file from the temporary folder.
  void AdoptObject(const Path& file, const Digest& object) const;
  // For objects that are named by the SHA-256 of all their bytes. Reading checks that.
  void PutSmallObject(std::string_view content) const;
  std::string ReadSmallObject(const Digest& object) const;

  // A model's id is the SHA-256 of its manifest.
  Digest PutManifest(const Manifest& manifest) const;
  Manifest ReadManifest(const Digest& id) const;

  std::vector<std::string> Names() const;
  std::optional<Digest> Resolve(std::string_view name) const;
  // Without `replace`, fails with kExists if the name is taken.
  void PutName(std::string_view name, const Digest& id, bool replace) const;

 private:
  Path NamePath(std::string_view name) const;
  Path ManifestPath(const Digest& id) const { return root_ / "manifests" / id.Hex(); }
  void PutFile(const Path& path, std::string_view content, bool replace) const;

  Path root_;
  FileSystem& file_system_;
};

}  // namespace shardd
