// How an Error crosses gRPC. It is for the daemon and this library, and not for their users.
#pragma once

#include <grpcpp/support/status.h>

#include <string_view>

#include "shardd/base/error.h"

namespace shardd {

// gRPC logs what an Error already says, and every orderly disconnection. This leaves its log to
// those who set GRPC_VERBOSITY. Call it before any other use of gRPC.
void SilenceGrpcLog();

grpc::Status ToGrpcStatus(const Error& error);

// Throws the Error behind a status that is not OK. `daemon` names the other end for people.
void CheckGrpcStatus(const grpc::Status& status, std::string_view daemon);

}  // namespace shardd
