// Each command is a file, which adds itself to the program.
#pragma once

#include <string>

#include "shardd/base/command_line.h"
#include "shardd/client/daemon_flags.h"
#include "shardd/format/names.h"

namespace shardd::ctl {

// The flags that every command has.
struct CommonFlags {
  DaemonFlags daemon;
  bool json = false;
};

void DefineDoctor(CLI::App& command, const CommonFlags& common);
void DefineEvict(CLI::App& command, const CommonFlags& common);
void DefineExport(CLI::App& command, const CommonFlags& common);
void DefineGc(CLI::App& command, const CommonFlags& common);
void DefineImport(CLI::App& command, const CommonFlags& common);
void DefineInit(CLI::App& command, const CommonFlags& common);
void DefineJobs(CLI::App& command, const CommonFlags& common);
void DefineList(CLI::App& command, const CommonFlags& common);
void DefineRestore(CLI::App& command, const CommonFlags& common);
void DefineRm(CLI::App& command, const CommonFlags& common);
void DefineShow(CLI::App& command, const CommonFlags& common);
void DefineStatus(CLI::App& command, const CommonFlags& common);
void DefineUnpin(CLI::App& command, const CommonFlags& common);
void DefineVerify(CLI::App& command, const CommonFlags& common);
void DefineWarm(CLI::App& command, const CommonFlags& common);

// The argument MODEL, which is checked to be a name.
inline CLI::Option* AddModel(CLI::App& command, std::string& name, const std::string& help) {
  return command.add_option("MODEL", name, help)->each(CheckModelName);
}

}  // namespace shardd::ctl
