#pragma once

#include <cstdint>

#include "proto/daemon.grpc.pb.h"
#include "shardd/cache/ram_tier.h"
#include "shardd/server/catalog.h"

namespace shardd {

// What the callers on one kind of connection may do. Each includes those before it.
enum class Rights : uint8_t {
  kRead,           // Anyone who can reach a TCP port.
  kImportFromHub,  // Those whom the Unix socket's permissions let in.
  kReadFolders,    // The parent of a private daemon, which could read them itself.
};

// The gRPC service of proto/daemon.proto. This is where an error becomes a gRPC status.
class Service : public v1::Daemon::Service {
 public:
  Service(Catalog& catalog, RamTier& ram, ReadMethod read_method, Rights rights)
      : catalog_(catalog), ram_(ram), read_method_(read_method), rights_(rights) {}

  grpc::Status Status(grpc::ServerContext* context, const v1::StatusRequest* request,
                      v1::StatusReply* reply) override;
  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    v1::ListReply* reply) override;
  grpc::Status Import(grpc::ServerContext* context, const v1::ImportRequest* request,
                      grpc::ServerWriter<v1::ImportEvent>* events) override;
  grpc::Status Open(grpc::ServerContext* context, const v1::OpenRequest* request,
                    v1::OpenReply* reply) override;
  grpc::Status Read(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::ReadReply, v1::ReadRequest>* stream) override;

 private:
  void CheckMayUse(const v1::Source& source) const;

  Catalog& catalog_;
  RamTier& ram_;
  ReadMethod read_method_;
  Rights rights_;
};

}  // namespace shardd
