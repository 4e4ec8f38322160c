// Each command is a file, which adds itself to the program.
#pragma once

#include "shardd/base/command_line.h"

namespace shardd::infer {

void DefineGenerate(CLI::App& command);
void DefineLogits(CLI::App& command);
void DefinePlan(CLI::App& command);
void DefineTokenize(CLI::App& command);

}  // namespace shardd::infer
