// Who is asking, and what the modes of files let them do.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <vector>

#include "shardd/base/file.h"

namespace shardd {

struct User {
  static User Self();
  // Whoever is at the other end of a Unix socket, as the kernel says.
  static User PeerOf(const Descriptor& socket);

  // The login name, or else the number.
  std::string Name() const;
  // Goes by the mode alone. `right` is S_IROTH, S_IWOTH or S_IXOTH.
  bool May(mode_t right, const struct stat& file) const;
  // Whether the user may enter every folder on the way to `path` but those that lead to `reached`.
  // Neither path holds a symlink.
  bool CanReach(const Path& path, const Path& reached = "/") const;

  auto operator<=>(const User&) const = default;

  // Without one, this stands for any member of `groups`.
  std::optional<uid_t> id;
  std::vector<gid_t> groups;
};

// Takes a name or a number.
gid_t FindGroup(const std::string& name);
std::string GroupName(gid_t group);

// Follows symlinks.
struct stat StatusOf(const Path& path);

}  // namespace shardd
