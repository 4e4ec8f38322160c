// What the machine and the job's environment allow and ask for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardd/base/file.h"

namespace shardd {

// An empty variable counts as unset.
std::optional<std::string> Environment(const char* name);

// The folder that an XDG variable names, or `fallback` under the home folder.
Path UserFolder(const char* variable, const Path& fallback);

// The RAM that this process can still take: the least of what is free on the machine and in each
// cgroup around it. Tests point `root` at a made-up /proc and /sys.
uint64_t AvailableMemory(const Path& root = "/");

// The RAM that this process has taken for itself, leaving out files and shared memory.
uint64_t OwnMemory();

}  // namespace shardd
