#include "shardd/server/sources.h"

#include <fcntl.h>

#include <algorithm>

#include "shardd/base/error.h"

namespace shardd {

namespace {

// Walks down a folder at a time, asking each that it has opened whether `user` may go on. So no
// symlink or folder that is swapped in meanwhile can lead anywhere else.
std::optional<struct stat> InspectAs(const User& user, const Path& real) {
  Descriptor place(open("/", O_PATH | O_CLOEXEC));
  struct stat status{};
  for (const Path& part : real.relative_path()) {
    if (fstat(place.get(), &status) != 0 || !user.May(S_IXOTH, status)) return std::nullopt;
    place = Descriptor(openat(place.get(), part.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }
  if (fstat(place.get(), &status) != 0 || S_ISLNK(status.st_mode) || !user.May(S_IROTH, status)) {
    return std::nullopt;
  }
  return status;
}

}  // namespace

HubRequest Sources::Hub(const v1::HubRepository& hub) const {
  caller_.CheckMayChange();
  HubRequest request{.id = hub.id(), .revision = hub.revision(), .token = hub.token()};
  if (caller_.rights == Rights::kParent && !hub.cache().empty()) request.cache = hub.cache();
  return request;
}

Folder Sources::Files(const Path& folder) const {
  caller_.CheckMayChange();
  if (caller_.rights == Rights::kParent) return Folder(folder);

  const auto inspect = [&](const Path& path) {
    std::error_code failed;
    const Path real = canonical(path, failed);
    return !failed && IsInAnInbox(real) ? InspectAs(caller_.user, real) : std::nullopt;
  };
  if (!inspect(folder)) {
    Fail(ErrorCode::kDenied,
         "the daemon imports only folders that you can read and that its --import-from names: "
         "import {} on a host where you can write the store",
         folder.native());
  }
  Folder files(folder);
  for (const std::string& name : files.Names()) {
    // The folder reads no other file than the one that it saw, so a later swap gains nothing.
    const std::optional<struct stat> status = inspect(files.PathOf(name));
    if (!status || status->st_ino != files.VersionOf(name).inode ||
        status->st_dev != files.VersionOf(name).device) {
      Fail(ErrorCode::kDenied,
           "{} holds a file that you cannot read, or that leads out of the daemon's --import-from",
           folder.native());
    }
  }
  return files;
}

std::unique_ptr<Source> Sources::Open(const v1::Source& source) const {
  if (source.has_hub()) return OpenHubSource(Hub(source.hub()));
  return std::make_unique<Folder>(Files(source.folder()));
}

bool Sources::IsInAnInbox(const Path& path) const {
  return std::ranges::any_of(inboxes_, [&](const Path& inbox) {
    return std::ranges::mismatch(inbox, path).in1 == inbox.end();
  });
}

}  // namespace shardd
