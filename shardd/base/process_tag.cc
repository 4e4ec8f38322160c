#include "shardd/base/process_tag.h"

#include <cerrno>
#include <charconv>
#include <csignal>
#include <fstream>

#include "shardd/base/digest.h"

namespace shardd {
namespace {

std::string FirstWordOf(const char* file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::string Shorten(const std::string& text) { return Digest::Of(text).Hex().substr(0, 16) + "-"; }

// One boot, and one namespace of process ids.
const std::string& BootPrefix() {
  static const std::string prefix = [] {
    const std::string boot = FirstWordOf("/proc/sys/kernel/random/boot_id");
    std::error_code failed;
    const Path ids = std::filesystem::read_symlink("/proc/self/ns/pid", failed);
    return Shorten(boot.empty() || failed ? RandomName() : boot + ids.native());
  }();
  return prefix;
}

bool HasDied(pid_t id) {
  if (id <= 0 || (kill(id, 0) != 0 && errno == ESRCH)) return true;
  // A process that nobody has reaped still takes signals.
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(id) + "/stat"), status);
  return status.substr(status.rfind(')') + 1).starts_with(" Z");
}

}  // namespace

std::string ProcessTag() { return BootPrefix() + std::to_string(getpid()); }

bool IsUntouchedSince(const Path& path, Duration time) {
  std::error_code failed;
  const auto touched = last_write_time(path, failed);
  return !failed && std::chrono::file_clock::to_sys(touched).time_since_epoch() < time;
}

bool IsAbandoned(const Path& path, std::string_view tag, Duration deadline) {
  if (tag == kNoProcess) return true;
  if (!tag.starts_with(BootPrefix())) return IsUntouchedSince(path, deadline);
  pid_t id = 0;
  std::from_chars(tag.begin() + BootPrefix().size(), tag.end(), id);
  return HasDied(id);
}

}  // namespace shardd
