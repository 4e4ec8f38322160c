#include "shardd/client/grpc_status.h"

#include <absl/log/globals.h>

#include <algorithm>
#include <array>
#include <utility>

#include "shardd/base/host.h"

namespace shardd {
namespace {

using Pair = std::pair<ErrorCode, grpc::StatusCode>;

constexpr auto kCodes = std::to_array<Pair>({
    {ErrorCode::kInternal, grpc::INTERNAL},
    {ErrorCode::kUsage, grpc::INVALID_ARGUMENT},
    {ErrorCode::kInvalid, grpc::FAILED_PRECONDITION},
    {ErrorCode::kNotFound, grpc::NOT_FOUND},
    {ErrorCode::kExists, grpc::ALREADY_EXISTS},
    {ErrorCode::kDenied, grpc::PERMISSION_DENIED},
    {ErrorCode::kCorrupt, grpc::DATA_LOSS},
    {ErrorCode::kUnsupported, grpc::UNIMPLEMENTED},
    {ErrorCode::kExhausted, grpc::RESOURCE_EXHAUSTED},
    {ErrorCode::kUnavailable, grpc::ABORTED},  // UNAVAILABLE is left to mean the daemon itself.
    {ErrorCode::kIo, grpc::UNKNOWN},
});

}  // namespace

void SilenceGrpcLog() {
  if (!Environment("GRPC_VERBOSITY")) absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
}

grpc::Status ToGrpcStatus(const Error& error) {
  constexpr size_t kLongestMessage = 2000;  // It travels in a header.
  return {std::ranges::find(kCodes, error.code(), &Pair::first)->second,
          std::string(error.what()).substr(0, kLongestMessage)};
}

void CheckGrpcStatus(const grpc::Status& status, std::string_view daemon) {
  if (status.ok()) return;
  const auto* known = std::ranges::find(kCodes, status.error_code(), &Pair::second);
  if (known != kCodes.end()) throw Error(known->first, status.error_message());
  Fail(ErrorCode::kUnavailable, "lost the connection to {}: {}", daemon, status.error_message());
}

}  // namespace shardd
