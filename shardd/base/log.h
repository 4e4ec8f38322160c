// Messages for people, on standard error. Thread-safe.
#pragma once

#include <string>
#include <string_view>

namespace shardd {

// Starts each line with the name of the program, and for a service with the time too.
void SetUpLog(const std::string& program, bool with_time);

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace shardd
