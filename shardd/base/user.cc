#include "shardd/base/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>

#include "shardd/base/error.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

// Calls getpwuid_r or one of its kin, and returns what `pick` takes from the entry.
template <typename Entry, typename Key, typename Pick>
auto LookUp(int (*find)(Key, Entry*, char*, size_t, Entry**), std::type_identity_t<Key> key,
            const Pick& pick) {
  std::vector<char> room(kMiB);  // A group's entry lists all its members.
  Entry entry{};
  Entry* found = nullptr;
  find(key, &entry, room.data(), room.size(), &found);
  return found != nullptr ? std::optional(pick(entry)) : std::nullopt;
}

}  // namespace

User User::Self() {
  User user{.id = geteuid(), .groups = std::vector<gid_t>(getgroups(0, nullptr))};
  user.groups.resize(
      std::max(getgroups(static_cast<int>(user.groups.size()), user.groups.data()), 0));
  user.groups.push_back(getegid());
  return user;
}

User User::PeerOf(const Descriptor& socket) {
  constexpr size_t kMostGroups = 65'536;
  ucred peer{};
  socklen_t peer_bytes = sizeof peer;
  std::vector<gid_t> groups(kMostGroups);
  socklen_t group_bytes = kMostGroups * sizeof(gid_t);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) != 0 ||
      getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &group_bytes) != 0) {
    FailSystem("identify", "a client");
  }
  groups.resize(group_bytes / sizeof(gid_t));
  groups.push_back(peer.gid);
  groups.shrink_to_fit();
  return {.id = peer.uid, .groups = std::move(groups)};
}

std::string User::Name() const {
  if (!id) return "";
  return LookUp(getpwuid_r, *id, [](const passwd& entry) { return std::string(entry.pw_name); })
      .value_or(std::to_string(*id));
}

bool User::May(mode_t right, const struct stat& file) const {
  if (id == 0) return true;
  if (id == file.st_uid) return (file.st_mode & (right << 6)) != 0;
  if (std::ranges::contains(groups, file.st_gid)) return (file.st_mode & (right << 3)) != 0;
  return (file.st_mode & right) != 0;
}

bool User::CanReach(const Path& path, const Path& reached) const {
  Path folder;
  auto shared = reached.begin();
  for (const Path& part : path.parent_path()) {
    folder /= part;
    if (shared != reached.end() && *shared == part) {
      ++shared;
      continue;
    }
    shared = reached.end();
    if (!May(S_IXOTH, StatusOf(folder))) return false;
  }
  return true;
}

gid_t FindGroup(const std::string& name) {
  if (const auto found = LookUp(getgrnam_r, name.c_str(), [](auto& g) { return g.gr_gid; })) {
    return *found;
  }
  gid_t number = 0;
  const auto [end, status] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (status != std::errc() || *end != '\0') {
    Fail(ErrorCode::kNotFound, "there is no group named {:?}", name);
  }
  return number;
}

std::string GroupName(gid_t group) {
  return LookUp(getgrgid_r, group, [](const auto& entry) { return std::string(entry.gr_name); })
      .value_or(std::to_string(group));
}

struct stat StatusOf(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) FailSystem("inspect", path.native());
  return status;
}

}  // namespace shardd
