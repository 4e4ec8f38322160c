#include "shardd/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace shardd {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return logger;
}

}  // namespace

void SetUpLog(const std::string& program, bool with_time) {
  Logger().set_pattern((with_time ? "%Y-%m-%dT%H:%M:%S.%e " : "") + program + ": %v");
}

void LogInfo(std::string_view message) { Logger().info("{}", message); }
void LogWarning(std::string_view message) { Logger().warn("warning: {}", message); }
void LogError(std::string_view message) { Logger().error("error: {}", message); }

}  // namespace shardd
