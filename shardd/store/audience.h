#pragma once

#include <string>

#include "shardd/base/file_system.h"
#include "shardd/base/user.h"

namespace shardd {

// Who can read a store. Its root folder's group and mode say so, and every file in it follows
// them, whatever the umask of the user who writes it.
class Audience {
 public:
  // A store that is not there yet will be its maker's alone.
  static Audience Of(const Path& root);

  // Whether it is anyone but the store's owner.
  bool is_shared() const { return shared_; }
  // "the group lab", or "every user".
  std::string Name() const;

  // Whether the audience can read a file where it is now, and whether it could through a hard link.
  bool CanRead(const Path& file) const;
  bool CanReadLinkTo(const Path& file) const;

  void AdmitToFile(FileSystem& file_system, const Path& file) const;
  void AdmitToFolder(FileSystem& file_system, const Path& folder) const;

 private:
  Path root_;
  gid_t group_ = static_cast<gid_t>(-1);
  mode_t mode_ = S_IRWXU;
  User member_;  // The one with the fewest rights.
  bool shared_ = false;
};

}  // namespace shardd
