#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/file.h"
#include "shardd/checkpoint/source.h"

namespace shardd {

// A checkpoint in a folder, as it was when this was made. Reading a file that has changed since
// then fails, so old and new bytes are never mixed. Thread-safe.
class Folder : public Source {
 public:
  explicit Folder(const Path& path);
  // For files that lie in several places, by the names that they have in the checkpoint.
  Folder(std::string origin, const std::map<std::string, Path>& files);

  std::string Origin() const override { return origin_; }
  std::vector<std::string> Names() const override;
  uint64_t Size(const std::string& name) const override { return VersionOf(name).size; }
  std::string Read(const std::string& name, uint64_t offset, size_t length) const override;

  Path PathOf(const std::string& name) const { return EntryOf(name).path; }
  FileVersion VersionOf(const std::string& name) const;
  // Call it after reading from `file`, which was opened as `name`.
  void CheckUnchanged(const std::string& name, const File& file) const;

 private:
  struct Entry {
    Path path;
    // A file that could not be opened has no version. That matters only if it is needed.
    std::optional<FileVersion> version;
  };

  void Add(const std::string& name, const Path& file);
  const Entry& EntryOf(const std::string& name) const;

  std::string origin_;
  std::map<std::string, Entry> entries_;
};

}  // namespace shardd
