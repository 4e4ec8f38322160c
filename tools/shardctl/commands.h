// Each command is a file, which adds itself to the program.
#pragma once

#include <string>

#include "shardd/base/command_line.h"
#include "shardd/base/json.h"
#include "shardd/client/daemon_flags.h"

namespace shardd::ctl {

// The flags that every command has.
struct CommonFlags {
  DaemonFlags daemon;
  bool json = false;
};

void DefineImport(CLI::App& command, const CommonFlags& common);
void DefineList(CLI::App& command, const CommonFlags& common);
void DefineShow(CLI::App& command, const CommonFlags& common);
void DefineStatus(CLI::App& command, const CommonFlags& common);

OrderedJson ToJson(const ModelSummary& model);

// "134.5M".
std::string FormatCount(uint64_t count);

}  // namespace shardd::ctl
