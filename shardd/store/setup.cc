#include "shardd/store/setup.h"

namespace shardd {
namespace {

void OpenToAudience(const Store& store) {
  const Audience audience = store.audience();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           store.root(), std::filesystem::directory_options::skip_permission_denied)) {
    if (entry.is_symlink() || (StatusOf(entry).st_uid != geteuid() && geteuid() != 0)) continue;
    if (entry.path().filename() == "lost+found") continue;
    if (entry.is_directory()) {
      audience.AdmitToFolder(store.file_system(), entry);
    } else if (entry.hard_link_count() == 1) {
      audience.AdmitToFile(store.file_system(), entry);
    }
  }
}

}  // namespace

void SetUpStore(const Store& store, std::optional<gid_t> group) {
  constexpr mode_t kForGroup = S_ISGID | S_IRWXU | S_IRWXG;
  const Path& root = store.root();
  store.file_system().CreateFolders(root, S_IRWXU);
  store.CheckIsOnlyAStore();
  if (group) {
    // The group comes first, so that the folder is never open to the wrong one.
    if (StatusOf(root).st_gid != *group &&
        chown(root.c_str(), static_cast<uid_t>(-1), *group) != 0) {
      Fail(ErrorCode::kDenied,
           "cannot give {} to the group {}: run this as the folder's owner, who must be a member, "
           "and not as root if the NAS squashes root",
           root.native(), GroupName(*group));
    }
    if ((StatusOf(root).st_mode & ALLPERMS) != kForGroup && chmod(root.c_str(), kForGroup) != 0) {
      FailSystem("set the mode of", root.native());
    }
  }
  store.Create();
  if (group) OpenToAudience(store);
}

}  // namespace shardd
