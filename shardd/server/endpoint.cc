#include "shardd/server/endpoint.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <tuple>

#include "proto/health.pb.h"
#include "shardd/client/grpc_status.h"
#include "shardd/server/curator.h"
#include "shardd/server/service.h"
#include "shardd/server/warmer.h"

namespace shardd {
namespace {

std::optional<Digest> DigestOfToken(const std::string& token) {
  return token.empty() ? std::nullopt : std::optional(Digest::Of(token));
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Server::Tcp& tcp) {
  if (tcp.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({.private_key = tcp.key, .cert_chain = tcp.certificate});
  return grpc::SslServerCredentials(tls);
}

}  // namespace

struct Endpoint::Parts {
  Parts(Node& node, Gate who, const Server::Tcp* tcp)
      : gate(std::move(who)), service(node, gate), curator(node, gate), warmer(node, gate) {
    constexpr int kMostThreads = 1024;
    constexpr int kLargestRequest = kMiB;
    static std::once_flag plugins;
    std::call_once(plugins, [] {
      SilenceGrpcLog();
      grpc::EnableDefaultHealthCheckService(true);
      // Naming it links it in, where reflection finds it.
      std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
      grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    });
    grpc::ServerBuilder builder;
    builder.RegisterService(&service).RegisterService(&curator).RegisterService(&warmer);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostThreads));
    builder.SetMaxReceiveMessageSize(kLargestRequest);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostThreads / 4);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Frees the window of a client whose host has died without closing its connection.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    // Clients ping every ten seconds, and by default gRPC would hang up on them for it.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    if (tcp != nullptr) builder.AddListeningPort(tcp->address, CredentialsFor(*tcp), &port);
    server = builder.BuildAndStart();
    if (!server) {
      Fail(ErrorCode::kUnavailable,
           "cannot listen on {}: it is in use, malformed or not this host's{}",
           tcp != nullptr ? tcp->address : "the socket",
           tcp != nullptr && !tcp->key.empty()
               ? ", or --tls-cert and --tls-key are not a pair in PEM"
               : "");
    }
    server->GetHealthCheckService()->SetServingStatus(v1::Daemon::service_full_name(), true);
  }

  Gate gate;
  Service service;
  Curator curator;
  Warmer warmer;
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

Endpoint::Endpoint(Node& node, const Caller& caller)
    : parts_(std::make_unique<Parts>(node, Gate(caller), nullptr)) {}

Endpoint::Endpoint(Node& node, const Server::Tcp& tcp)
    : parts_(std::make_unique<Parts>(node,
                                     Gate(Gate::Tokens{.read = DigestOfToken(tcp.read_token),
                                                       .change = DigestOfToken(tcp.write_token)}),
                                     &tcp)) {}

Endpoint::~Endpoint() { parts_->server->Shutdown(std::chrono::system_clock::now()); }

void Endpoint::Serve(Descriptor socket) const {
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  grpc::AddInsecureChannelFromFd(parts_->server.get(), socket.Release());
}

int Endpoint::port() const { return parts_->port; }

}  // namespace shardd
