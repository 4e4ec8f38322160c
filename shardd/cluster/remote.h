#pragma once

#include <grpcpp/client_context.h>

#include <span>
#include <string>

#include "proto/daemon.grpc.pb.h"
#include "shardd/base/digest.h"
#include "shardd/base/duration.h"
#include "shardd/client/chunks.h"
#include "shardd/client/dial.h"
#include "shardd/client/grpc_status.h"
#include "shardd/format/protocol.h"

namespace shardd {

// Another daemon, as an upstream or as a peer. Thread-safe.
class Remote {
 public:
  // How long a fetch may take.
  struct Patience {
    Duration silence;  // Between messages. A daemon that waits for its origin says so each second.
    Duration first_byte;  // In all, until the bytes start to arrive.
    Duration transfer;    // From then on.
  };

  Remote(std::string name, const std::string& address, const Credentials& credentials,
         const std::string& host = "");

  const std::string& name() const { return name_; }

  template <typename Request, typename Reply>
  Reply Call(grpc::Status (v1::Daemon::Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request, std::optional<Duration> patience = std::nullopt) const {
    grpc::ClientContext context;
    if (patience) context.set_deadline(std::chrono::system_clock::now() + *patience);
    Reply reply;
    CheckGrpcStatus((*stub_.*method)(&context, request, &reply), name_);
    return reply;
  }

  // Fills `into` with a range of a model. Fails with kUnavailable if it takes too long.
  void Fetch(const Digest& model, const Range& range, std::span<std::byte> into,
             const Patience& patience);

 private:
  std::string name_;
  std::unique_ptr<v1::Daemon::Stub> stub_;
  LinkMeter meter_;
  std::atomic<int> arriving_ = 0;
};

v1::RangeRequest RangeRequestFor(const Digest& model, const Range& range);

}  // namespace shardd
