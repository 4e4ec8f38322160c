// The inside of a Daemon. It is not for the library's users.
#pragma once

#include <grpcpp/client_context.h>

#include "proto/daemon.grpc.pb.h"
#include "shardd/client/daemon.h"
#include "shardd/client/grpc_status.h"
#include "shardd/client/private_daemon.h"

namespace shardd {

struct Daemon::Connection {
  Connection() { SilenceGrpcLog(); }

  std::string Name() const {
    return address.empty() ? "the private daemon" : "the daemon at " + address;
  }

  template <typename Stub, typename Request, typename Reply>
  Reply Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request = {}) const {
    grpc::ClientContext context;
    Reply reply;
    Stub service(channel);
    CheckGrpcStatus((service.*method)(&context, request, &reply), Name());
    return reply;
  }

  // For a call that answers with its progress, and then with a report.
  template <typename Stub, typename Request, typename Event>
  auto Call(std::unique_ptr<grpc::ClientReader<Event>> (Stub::*method)(grpc::ClientContext*,
                                                                       const Request&),
            const Request& request, const ProgressListener& listener) const {
    grpc::ClientContext context;
    Stub service(channel);
    const auto events = (service.*method)(&context, request);
    Event last;
    for (Event event; events->Read(&event); last.Swap(&event)) {
      if (!event.has_progress()) continue;
      listener({.step = event.progress().step(),
                .done_bytes = event.progress().done_bytes(),
                .total_bytes = event.progress().total_bytes()});
    }
    CheckGrpcStatus(events->Finish(), Name());
    return last.report();
  }

  OpenedModel Open(const v1::OpenRequest& request) const;

  std::string address;
  std::chrono::duration<double> patience{};
  std::optional<PrivateDaemon> child;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Daemon::Stub> stub;
};

}  // namespace shardd
