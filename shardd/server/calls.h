// What the gRPC services have in common.
#pragma once

#include <grpcpp/support/sync_stream.h>

#include "shardd/base/progress.h"
#include "shardd/client/grpc_status.h"

namespace shardd {

// This is where an error becomes a gRPC status.
template <typename Work>
grpc::Status StatusOfCall(const Work& work) {
  try {
    work();
    return grpc::Status::OK;
  } catch (const std::exception& exception) {
    return ToGrpcStatus(Error::From(exception));
  }
}

// Answers a long call with the progress of `work`, and then with the report that it returns. The
// work stops if the caller goes.
template <typename Event, typename Work>
grpc::Status StreamProgress(grpc::ServerWriter<Event>& events, const Work& work) {
  const ProgressListener listener = [&](const Progress& progress) {
    Event event;
    event.mutable_progress()->set_step(progress.step);
    event.mutable_progress()->set_done_bytes(progress.done_bytes);
    event.mutable_progress()->set_total_bytes(progress.total_bytes);
    if (!events.Write(event)) Fail(ErrorCode::kUnavailable, "the caller has gone");
  };
  return StatusOfCall([&] {
    Event last;
    *last.mutable_report() = work(listener);
    events.Write(last);
  });
}

}  // namespace shardd
