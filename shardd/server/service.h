#pragma once

#include "proto/daemon.grpc.pb.h"
#include "shardd/cache/ram_tier.h"
#include "shardd/server/catalog.h"
#include "shardd/server/sources.h"

namespace shardd {

// The Daemon service of proto/daemon.proto, for one caller.
class Service : public v1::Daemon::Service {
 public:
  Service(Catalog& catalog, RamTier& ram, ReadMethod read_method, const Caller& caller,
          const Sources& sources)
      : catalog_(catalog),
        ram_(ram),
        read_method_(read_method),
        caller_(caller),
        sources_(sources) {}

  grpc::Status Status(grpc::ServerContext* context, const v1::StatusRequest* request,
                      v1::StatusReply* reply) override;
  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    v1::ListReply* reply) override;
  grpc::Status Open(grpc::ServerContext* context, const v1::OpenRequest* request,
                    v1::OpenReply* reply) override;
  grpc::Status Read(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::ReadReply, v1::ReadRequest>* stream) override;

 private:
  Catalog& catalog_;
  RamTier& ram_;
  ReadMethod read_method_;
  const Caller& caller_;
  const Sources& sources_;
};

}  // namespace shardd
