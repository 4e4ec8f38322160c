#pragma once

#include <string>
#include <vector>

#include "shardd/base/size.h"
#include "shardd/client/daemon.h"

namespace shardd {

struct ExportOptions {
  // A larger tensor gets a file to itself.
  uint64_t largest_file = 5 * kGiB;
  ProgressListener listener = [](const Progress&) {};
};

// Writes a model, opened with all its small files, as a checkpoint that transformers loads. The
// caller does the writing, with its own rights. `folder` must be empty or absent, and gets its
// config last, so a part of a model never passes for the whole. Returns the names of the files.
std::vector<std::string> Export(const Daemon& daemon, const OpenedModel& model, const Path& folder,
                                const ExportOptions& options);

}  // namespace shardd
