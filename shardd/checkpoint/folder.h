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

  std::string Origin() const override { return path_; }
  std::vector<std::string> Names() const override;
  uint64_t Size(const std::string& name) const override { return VersionOf(name).size; }
  std::string Read(const std::string& name, uint64_t offset, size_t length) const override;

  Path PathOf(const std::string& name) const { return path_ / name; }
  FileVersion VersionOf(const std::string& name) const;
  // Call it after reading from `file`, which is one of this folder's.
  void CheckUnchanged(const File& file) const;

 private:
  Path path_;
  // A file that could not be opened has no version. That matters only if it is needed.
  std::map<std::string, std::optional<FileVersion>> versions_;
};

}  // namespace shardd
