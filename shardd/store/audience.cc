#include "shardd/store/audience.h"

namespace shardd {

Audience Audience::Of(const Path& root) {
  Audience audience;
  std::error_code absent;
  audience.root_ = canonical(root, absent);
  if (absent) return audience;
  const struct stat status = StatusOf(root);
  audience.group_ = status.st_gid;
  // The sticky bit would keep gc from moving other users' objects.
  audience.mode_ = status.st_mode & (S_ISGID | ACCESSPERMS);

  const auto gets_in = [&](const User& user) {
    return user.May(S_IXOTH, status) && user.CanReach(audience.root_);
  };
  if (!gets_in(audience.member_)) audience.member_.groups = {status.st_gid};
  // The folders above a store that was set up for a group may be opened to it later.
  const bool is_for_group = (status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
  audience.shared_ = is_for_group || gets_in(audience.member_);
  return audience;
}

std::string Audience::Name() const {
  if (!shared_) return "its owner";
  return member_.groups.empty() ? "every user" : "the group " + GroupName(group_);
}

bool Audience::CanRead(const Path& file) const {
  return !shared_ || (CanReadLinkTo(file) && member_.CanReach(canonical(file), root_));
}

bool Audience::CanReadLinkTo(const Path& file) const {
  return !shared_ || member_.May(S_IROTH, StatusOf(file));
}

void Audience::AdmitToFile(FileSystem& file_system, const Path& file) const {
  const mode_t readers = (mode_ & (S_IXGRP | S_IXOTH)) << 2;
  file_system.Permit(file, group_, S_IRUSR | S_IWUSR | readers);
}

void Audience::AdmitToFolder(FileSystem& file_system, const Path& folder) const {
  file_system.Permit(folder, group_, mode_);
}

}  // namespace shardd
