#include "shardd/base/host.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "shardd/base/error.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

// The names that one version of cgroups gives to the same things.
struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* inactive_cache;
  const char* active_cache;
};
constexpr CgroupFiles kCgroup1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                               "memory.usage_in_bytes", "total_inactive_file", "total_active_file"};
constexpr CgroupFiles kCgroup2{"sys/fs/cgroup", "memory.max", "memory.current", "inactive_file",
                               "active_file"};

// The number that follows the word `key` in a file, or with no key the number that starts it.
std::optional<uint64_t> NumberIn(const Path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

uint64_t AvailableInCgroups(const Path& root, const CgroupFiles& files, Path group) {
  uint64_t available = std::numeric_limits<uint64_t>::max();
  for (;; group = group.parent_path()) {
    const Path folder = root / files.mount / group;
    if (const std::optional<uint64_t> limit = NumberIn(folder / files.limit)) {
      // The kernel drops cached files before it kills anything.
      const uint64_t cache = NumberIn(folder / "memory.stat", files.inactive_cache).value_or(0) +
                             NumberIn(folder / "memory.stat", files.active_cache).value_or(0);
      const uint64_t used = std::max(NumberIn(folder / files.usage).value_or(0), cache) - cache;
      available = std::min(available, *limit - std::min(used, *limit));
    }
    if (group.empty()) return available;
  }
}

}  // namespace

std::optional<std::string> Environment(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment once threads run.
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

Path UserFolder(const char* variable, const Path& fallback) {
  if (const auto folder = Environment(variable)) return *folder;
  if (const auto home = Environment("HOME")) return *home / fallback;
  Fail(ErrorCode::kNotFound, "neither {} nor HOME is set", variable);
}

uint64_t OwnMemory() { return NumberIn("/proc/self/status", "RssAnon:").value_or(0) * kKiB; }

uint64_t AvailableMemory(const Path& root) {
  const std::optional<uint64_t> kibibytes = NumberIn(root / "proc/meminfo", "MemAvailable:");
  if (!kibibytes) Fail(ErrorCode::kNotFound, "/proc/meminfo does not say how much RAM is free");
  uint64_t available = *kibibytes * kKiB;

  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (!controllers.empty() && !controllers.contains("memory")) continue;
    const CgroupFiles& files = controllers.empty() ? kCgroup2 : kCgroup1;
    available = std::min(available, AvailableInCgroups(root, files, Path(group).relative_path()));
  }
  return available;
}

}  // namespace shardd
