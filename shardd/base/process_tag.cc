#include "shardd/base/process_tag.h"

#include <cerrno>
#include <charconv>
#include <csignal>
#include <fstream>

#include "shardd/base/digest.h"

namespace shardd {
namespace {

const std::string& HostPrefix() {
  static const std::string kPrefix = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code failed;
    const Path ids = std::filesystem::read_symlink("/proc/self/ns/pid", failed);
    // A process that cannot tell its host counts as alone on it.
    if (boot.empty() || failed) boot = RandomName();
    return Digest::Of(boot + ids.native()).Hex().substr(0, 16) + "-";
  }();
  return kPrefix;
}

}  // namespace

std::string ProcessTag() { return HostPrefix() + std::to_string(getpid()); }

bool IsUntouchedSince(const Path& path, Duration time) {
  std::error_code failed;
  const auto touched = last_write_time(path, failed);
  return !failed && std::chrono::file_clock::to_sys(touched).time_since_epoch() < time;
}

bool IsAbandoned(const Path& path, std::string_view tag, Duration deadline) {
  if (tag == kNoProcess) return true;
  if (!tag.starts_with(HostPrefix())) return IsUntouchedSince(path, deadline);
  pid_t id = 0;
  std::from_chars(tag.begin() + HostPrefix().size(), tag.end(), id);
  return id <= 0 || (kill(id, 0) != 0 && errno == ESRCH);
}

}  // namespace shardd
