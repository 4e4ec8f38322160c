#pragma once

#include "proto/daemon.grpc.pb.h"
#include "shardd/base/progress.h"
#include "shardd/server/node.h"

namespace shardd {

// The Curator service of proto/daemon.proto.
class Curator : public v1::Curator::Service {
 public:
  Curator(const Node& node, const Gate& gate) : node_(node), gate_(gate) {}

  grpc::Status Import(grpc::ServerContext* context, const v1::ImportRequest* request,
                      grpc::ServerWriter<v1::ImportEvent>* events) override;
  grpc::Status Remove(grpc::ServerContext* context, const v1::NameRequest* request,
                      v1::NameReply* reply) override;
  grpc::Status Restore(grpc::ServerContext* context, const v1::NameRequest* request,
                       v1::NameReply* reply) override;
  grpc::Status Collect(grpc::ServerContext* context, const v1::CollectRequest* request,
                       v1::CollectReply* reply) override;
  grpc::Status Verify(grpc::ServerContext* context, const v1::VerifyRequest* request,
                      grpc::ServerWriter<v1::VerifyEvent>* events) override;

 private:
  // Fails unless the caller may change it.
  const Store& StoreToChange(const Caller& caller) const;
  v1::ImportReport RunImport(const v1::ImportRequest& request, const Caller& caller,
                             const ProgressListener& listener) const;

  const Node& node_;
  const Gate& gate_;
};

}  // namespace shardd
