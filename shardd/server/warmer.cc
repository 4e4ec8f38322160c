#include "shardd/server/warmer.h"

#include "shardd/server/calls.h"

namespace shardd {

grpc::Status Warmer::Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                          v1::Job* reply) {
  return Answer(gate_, *context, [&](const Caller& caller) {
    *reply = node_.jobs().Start(*request, caller, [&] { return !context->IsCancelled(); });
  });
}

grpc::Status Warmer::GetJob(grpc::ServerContext* context, const v1::JobRequest* request,
                            v1::Job* reply) {
  return Answer(gate_, *context, [&](const Caller&) { *reply = node_.jobs().Get(request->id()); });
}

grpc::Status Warmer::CancelJob(grpc::ServerContext* context, const v1::JobRequest* request,
                               v1::Job* reply) {
  return Answer(gate_, *context,
                [&](const Caller& caller) { *reply = node_.jobs().Cancel(request->id(), caller); });
}

grpc::Status Warmer::ListJobs(grpc::ServerContext* context, const v1::JobsRequest* /*request*/,
                              v1::JobsReply* reply) {
  return Answer(gate_, *context, [&](const Caller&) {
    for (v1::Job& job : node_.jobs().List()) *reply->add_jobs() = std::move(job);
  });
}

grpc::Status Warmer::Unpin(grpc::ServerContext* context, const v1::DropRequest* request,
                           v1::DropReply* reply) {
  return Answer(gate_, *context,
                [&](const Caller& caller) { *reply = node_.Unpin(*request, caller); });
}

grpc::Status Warmer::Evict(grpc::ServerContext* context, const v1::DropRequest* request,
                           v1::DropReply* reply) {
  return Answer(gate_, *context,
                [&](const Caller& caller) { *reply = node_.Evict(*request, caller); });
}

}  // namespace shardd
