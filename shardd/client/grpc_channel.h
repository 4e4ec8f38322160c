// It is not for the library's users, who get channels from Daemon.
#pragma once

#include <memory>
#include <string>

#include "proto/daemon.grpc.pb.h"
#include "shardd/client/channel.h"

namespace shardd {

// A session over gRPC. A thread of its own copies each tile once, from gRPC's buffers to its place.
std::unique_ptr<Channel> OpenGrpcChannel(v1::Daemon::Stub& stub, std::string daemon_name,
                                         bool is_within_host, const Digest& model,
                                         WindowRequest window);

}  // namespace shardd
