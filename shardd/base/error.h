// The one way that anything in the project fails.
#pragma once

#include <cerrno>
#include <cstdint>
#include <exception>
#include <format>
#include <stdexcept>
#include <string>
#include <string_view>

namespace shardd {

// The numbers cross the wire, so they never change.
enum class ErrorCode : uint8_t {
  kInternal = 0,
  kUsage = 1,    // The call itself is wrong: a flag or an argument.
  kInvalid = 2,  // An input breaks its format, or disagrees with another.
  kNotFound = 3,
  kExists = 4,
  kDenied = 5,
  kCorrupt = 6,  // Bytes are not what they were when they were recorded.
  kUnsupported = 7,
  kExhausted = 8,    // Out of memory or disk, or past a stated limit.
  kUnavailable = 9,  // Trying again later may work.
  kIo = 10,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  // Any exception as an Error. Those of other libraries are internal errors.
  static Error From(const std::exception& exception);

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

[[noreturn]] void FailFormatted(ErrorCode code, std::string_view format, std::format_args args);

template <typename... Args>
[[noreturn]] void Fail(ErrorCode code, std::format_string<const Args&...> format,
                       const Args&... args) {
  FailFormatted(code, format.get(), std::make_format_args(args...));
}

// Fails with "cannot <action> <subject>: <the system's reason>".
[[noreturn]] void FailSystem(std::string_view action, std::string_view subject, int number = errno);

// Runs `work`, and puts "<context>: " before the message of any Error that it throws.
template <typename Work>
decltype(auto) InContext(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    Fail(error.code(), "{}: {}", context, error.what());
  }
}

}  // namespace shardd
