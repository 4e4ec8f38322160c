#pragma once

#include <semaphore>

#include "proto/daemon.grpc.pb.h"
#include "shardd/server/node.h"

namespace shardd {

// The Daemon service of proto/daemon.proto.
class Service : public v1::Daemon::Service {
 public:
  Service(Node& node, const Gate& gate) : node_(node), gate_(gate) {}

  grpc::Status Status(grpc::ServerContext* context, const v1::StatusRequest* request,
                      v1::StatusReply* reply) override;
  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    v1::ListReply* reply) override;
  grpc::Status Open(grpc::ServerContext* context, const v1::OpenRequest* request,
                    v1::OpenReply* reply) override;
  grpc::Status Read(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::ReadReply, v1::ReadRequest>* stream) override;

  grpc::Status Relay(grpc::ServerContext* context, const v1::RangeRequest* request,
                     grpc::ServerWriter<v1::Chunk>* chunks) override;
  grpc::Status Checksums(grpc::ServerContext* context, const v1::RangeRequest* request,
                         v1::ChecksumList* reply) override;
  grpc::Status Holdings(grpc::ServerContext* context, const v1::HoldingsRequest* request,
                        v1::HoldingsReply* reply) override;

 private:
  void OpenSource(const v1::OpenRequest& request, const Caller& caller, v1::OpenReply& reply);

  Node& node_;
  const Gate& gate_;
  // The leases of other nodes are outside every window, so their number is what bounds them.
  std::shared_ptr<std::counting_semaphore<>> relays_ =
      std::make_shared<std::counting_semaphore<>>(32);
};

}  // namespace shardd
