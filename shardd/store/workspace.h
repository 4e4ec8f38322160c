#pragma once

#include <optional>
#include <string>

#include "shardd/base/repeater.h"
#include "shardd/store/store.h"

namespace shardd {

// A folder in the store that one import has to itself, for its downloads and for the objects that
// it has made. If the import stops short, the folder stays for the next one of the same job.
class Workspace {
 public:
  // Takes over the folder of an abandoned import of the same `job`, if there is one.
  Workspace(const Store& store, const std::string& job);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const Path& path() const { return path_; }

  // Removes it now, with all that it holds.
  void Discard();

  // Whether no import has used something in the store's temporary folder for `grace`.
  static bool IsLitter(const Path& path, Duration now, Duration grace);

 private:
  FileSystem& file_system_;
  Path stem_;
  Path path_;
  std::optional<Repeater> heartbeat_;
};

}  // namespace shardd
