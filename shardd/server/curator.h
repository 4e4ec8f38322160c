#pragma once

#include "proto/daemon.grpc.pb.h"
#include "shardd/server/catalog.h"
#include "shardd/server/sources.h"

namespace shardd {

// The Curator service of proto/daemon.proto, for one caller.
class Curator : public v1::Curator::Service {
 public:
  Curator(const Catalog& catalog, const Caller& caller, const Sources& sources)
      : catalog_(catalog), caller_(caller), sources_(sources) {}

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
  const Store& StoreToChange() const;
  v1::ImportReport RunImport(const v1::ImportRequest& request,
                             const ProgressListener& listener) const;

  const Catalog& catalog_;
  const Caller& caller_;
  const Sources& sources_;
};

}  // namespace shardd
