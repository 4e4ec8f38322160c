// The inside of a Daemon. It is not for the library's users.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "proto/daemon.grpc.pb.h"
#include "shardd/base/log.h"
#include "shardd/base/repeater.h"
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

  // For a call that can be repeated, and that the daemon's store can keep waiting. It outlasts a
  // restart of a shared daemon.
  template <typename Method, typename Request>
  auto CallAndSayIfSlow(Method method, const Request& request) const {
    const Repeater reminder(std::chrono::seconds(10), [this, count = 0] mutable {
      if (count++ % 6 == 0) LogInfo(std::format("waiting for {} or its store", Name()));
    });
    for (std::optional<Clock::time_point> lost;;) {
      try {
        return Call(method, request);
      } catch (const Error& error) {
        if (!lost) lost = Clock::now();
        if (error.code() != ErrorCode::kUnavailable || Clock::now() - *lost >= patience) throw;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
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
  void CheckMaySend(const v1::Source& source) const;

  std::string address;
  bool is_exposed = false;  // Whether it leaves the host without TLS.
  std::chrono::duration<double> patience{};
  std::optional<PrivateDaemon> child;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Daemon::Stub> stub;
};

}  // namespace shardd
