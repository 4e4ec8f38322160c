// Marks a shared file as one process's, so that others on its host can tell when it has died.
#pragma once

#include <string>
#include <string_view>

#include "shardd/base/duration.h"
#include "shardd/base/file.h"

namespace shardd {

// The tag of no process, which is always dead.
inline constexpr std::string_view kNoProcess = "none";

// "<host>-<process id>", where the host stands for one boot and one namespace of process ids.
std::string ProcessTag();

// False if the file cannot be inspected.
bool IsUntouchedSince(const Path& path, Duration time);

// Whether the process that marked a file with `tag` has died. One on another host counts as dead
// if it has not touched the file since `deadline`.
bool IsAbandoned(const Path& path, std::string_view tag, Duration deadline);

}  // namespace shardd
