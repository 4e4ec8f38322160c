// Downloads that go on where a killed run stopped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "shardd/base/file_system.h"
#include "shardd/base/progress.h"
#include "shardd/checkpoint/hub.h"

namespace shardd {

inline constexpr size_t kParallelHubRequests = 4;

// How much of `file` a download to `path` can keep. Nothing without a hash, which alone tells
// whether what a crash left is sound.
uint64_t ResumableBytes(const HubFile& file, const Path& path);

// Makes each file whole, checked and durable in `folder`, under its own name. A failure leaves the
// parts that have arrived, except for a file that does not match its hash.
void DownloadFiles(const HubRepository& repository, const std::vector<std::string>& names,
                   FileSystem& file_system, const Path& folder, const ProgressListener& listener);

}  // namespace shardd
