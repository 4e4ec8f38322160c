// What the gRPC services have in common.
#pragma once

#include <grpcpp/support/sync_stream.h>

#include "shardd/base/progress.h"
#include "shardd/client/grpc_status.h"
#include "shardd/server/caller.h"

namespace shardd {

// Calls `work` with the caller, if the gate admits one. This is where an error becomes a gRPC
// status.
template <typename Work>
grpc::Status Answer(const Gate& gate, const grpc::ServerContext& context, const Work& work) {
  try {
    work(gate.Admit(context));
    return grpc::Status::OK;
  } catch (const std::exception& exception) {
    return ToGrpcStatus(Error::From(exception));
  }
}

// Answers a long call with the progress of `work`, and then with the report that it returns. The
// work stops if the caller goes.
template <typename Event, typename Work>
grpc::Status StreamProgress(const Gate& gate, const grpc::ServerContext& context,
                            grpc::ServerWriter<Event>& events, const Work& work) {
  const ProgressListener listener = [&](const Progress& progress) {
    Event event;
    event.mutable_progress()->set_step(progress.step);
    event.mutable_progress()->set_done_bytes(progress.done_bytes);
    event.mutable_progress()->set_total_bytes(progress.total_bytes);
    if (!events.Write(event)) Fail(ErrorCode::kUnavailable, "the caller has gone");
  };
  return Answer(gate, context, [&](const Caller& caller) {
    Event last;
    *last.mutable_report() = work(caller, listener);
    events.Write(last);
  });
}

}  // namespace shardd
