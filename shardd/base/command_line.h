// What the programs' command lines have in common.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace shardd {

// Lets `define` describe a program, parses the arguments and runs the callbacks that they select.
// This is where an error becomes a message and an exit status: 2 for a wrong call, else 1.
int RunProgram(int argc, char** argv, const std::string& name,
               const std::function<void(CLI::App&)>& define);

// A flag that takes a size such as 512MiB.
CLI::Option* AddSizeOption(CLI::App& app, const std::string& flag, std::optional<uint64_t>& bytes,
                           const std::string& help);

// Ends the help of `app` with these lines, one example to a line.
void AddExamples(CLI::App& app, std::initializer_list<std::string_view> examples);

// Writes a result to standard output at once, and fails if it could not be written.
void Print(std::string_view text);

}  // namespace shardd
