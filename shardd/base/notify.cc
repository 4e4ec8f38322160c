#include "shardd/base/notify.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <format>
#include <system_error>

#include "shardd/base/descriptor.h"
#include "shardd/base/host.h"
#include "shardd/base/log.h"

namespace shardd {

void NotifyServiceManager(std::string_view state) {
  const std::optional<std::string> path = Environment("NOTIFY_SOCKET");
  if (!path) return;
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path->copy(address.sun_path, sizeof address.sun_path);
  if (path->starts_with('@')) address.sun_path[0] = '\0';  // The abstract namespace.
  const size_t size = offsetof(sockaddr_un, sun_path) + path->size();

  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int failure = 0;
  if (size > sizeof address) {
    failure = ENAMETOOLONG;
  } else if (!sender || sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
                               reinterpret_cast<sockaddr*>(&address), size) < 0) {
    failure = errno;
  }
  if (failure != 0) {
    LogWarning(std::format("cannot send {} to the service manager at {}: {}", state, *path,
                           std::generic_category().message(failure)));
  }
}

}  // namespace shardd
