#pragma once

#include "proto/daemon.grpc.pb.h"
#include "shardd/server/node.h"

namespace shardd {

// The Warmer service of proto/daemon.proto.
class Warmer : public v1::Warmer::Service {
 public:
  Warmer(Node& node, const Gate& gate) : node_(node), gate_(gate) {}

  grpc::Status Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                    v1::Job* reply) override;
  grpc::Status GetJob(grpc::ServerContext* context, const v1::JobRequest* request,
                      v1::Job* reply) override;
  grpc::Status CancelJob(grpc::ServerContext* context, const v1::JobRequest* request,
                         v1::Job* reply) override;
  grpc::Status ListJobs(grpc::ServerContext* context, const v1::JobsRequest* request,
                        v1::JobsReply* reply) override;
  grpc::Status Unpin(grpc::ServerContext* context, const v1::DropRequest* request,
                     v1::DropReply* reply) override;
  grpc::Status Evict(grpc::ServerContext* context, const v1::DropRequest* request,
                     v1::DropReply* reply) override;

 private:
  Node& node_;
  const Gate& gate_;
};

}  // namespace shardd
