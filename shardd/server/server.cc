#include "shardd/server/server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <list>
#include <thread>
#include <tuple>

#include "proto/health.pb.h"
#include "shardd/base/log.h"
#include "shardd/client/grpc_status.h"
#include "shardd/server/lease_server.h"
#include "shardd/server/service.h"

namespace shardd {
namespace {

// Keeps a second daemon away from something, for as long as the descriptor is open.
Descriptor Claim(const Path& lock, const Path& claimed) {
  FileSystem::Real().CreateFolders(lock.parent_path());
  Descriptor file(open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) FailSystem("create", lock.native());
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Fail(ErrorCode::kExists, "another daemon is using {}", claimed.native());
  }
  return file;
}

// While it lives, new sockets let in their owner and their group, and no one else.
class GroupOnly {
 public:
  GroupOnly() = default;
  GroupOnly(const GroupOnly&) = delete;
  GroupOnly& operator=(const GroupOnly&) = delete;
  ~GroupOnly() { umask(before_); }

 private:
  mode_t before_ = umask(0117);
};

// One gRPC server. Each kind of connection has its own, so that rights follow from how one
// connects.
struct Endpoint {
  Endpoint(Catalog& catalog, RamTier& ram, ReadMethod read_method, Rights rights,
           const std::optional<std::string>& address)
      : service(catalog, ram, read_method, rights) {
    constexpr int kMostThreads = 1024;
    static std::once_flag plugins;
    std::call_once(plugins, [] {
      SilenceGrpcLog();
      grpc::EnableDefaultHealthCheckService(true);
      // Naming it links it in, where reflection finds it.
      std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
      grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    });
    grpc::ServerBuilder builder;
    builder.RegisterService(&service);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostThreads));
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Frees the window of a client whose host has died without closing its connection.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    // Clients ping every ten seconds, and by default gRPC would hang up on them for it.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    if (address) builder.AddListeningPort(*address, grpc::InsecureServerCredentials(), &port);
    server = builder.BuildAndStart();
    if (!server) {
      Fail(ErrorCode::kUnavailable,
           "cannot listen on {}: it is in use, malformed or not this host's", address.value_or(""));
    }
    server->GetHealthCheckService()->SetServingStatus(v1::Daemon::service_full_name(), true);
  }
  ~Endpoint() { server->Shutdown(std::chrono::system_clock::now()); }

  Service service;
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

}  // namespace

struct Server::Parts {
  Parts(const std::optional<Path>& store, std::optional<Path> index_folder,
        const RamTier::Options& options)
      : catalog(store, std::move(index_folder)),
        ram(options),
        leases(ram, [this](const Digest& id) { return catalog.Find(id); }) {}

  ~Parts() {
    if (door) door->Shutdown();
    if (lease_socket) FileSystem::Real().Discard(*lease_socket);
  }

  // Calls `admit` until it returns false. It may fail for a while, as when descriptors run out.
  template <typename Admit>
  void KeepDoor(Admit admit) {
    doorkeeper = std::jthread([admit](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        try {
          if (!admit()) return;
        } catch (const std::exception& error) {
          LogWarning(error.what());
          std::this_thread::sleep_for(std::chrono::seconds(1));
        }
      }
    });
  }

  std::list<Descriptor> claims;
  Catalog catalog;
  RamTier ram;
  LeaseServer leases;
  std::list<Endpoint> endpoints;
  std::optional<Path> lease_socket;
  std::optional<PacketSocket> door;  // The lease socket, or the lifeline.
  std::jthread doorkeeper;
};

Server::Server(const Shared& options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(
          options.store, options.state_folder / "index",
          RamTier::Options{.capacity = options.ram, .method = read_method})) {
  Parts& parts = *parts_;
  const Path socket = absolute(options.socket);
  parts.claims.push_back(Claim(socket.native() + ".lock", socket));
  parts.claims.push_back(Claim(options.state_folder / "lock", options.state_folder));
  parts.catalog.store().Create();
  parts.catalog.List();

  for (const Path& stale : {socket, LeaseSocketOf(socket)}) {
    if (is_socket(stale)) FileSystem::Real().Discard(stale);
  }
  {
    const GroupOnly permissions;
    parts.door = PacketSocket::Listen(LeaseSocketOf(socket));
    parts.lease_socket = LeaseSocketOf(socket);
    parts.endpoints.emplace_back(parts.catalog, parts.ram, read_method, Rights::kImportFromHub,
                                 "unix:" + socket.native());
  }
  if (options.listen) {
    parts.endpoints.emplace_back(parts.catalog, parts.ram, read_method, Rights::kRead,
                                 options.listen);
  }
  parts.KeepDoor([&parts, &door = *parts.door] {
    std::optional<PacketSocket> client = door.Accept();
    if (!client) return false;
    parts.leases.Serve(std::move(*client));
    return true;
  });
}

Server::Server(Private options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(options.store, std::nullopt,
                                     RamTier::Options{.method = read_method})) {
  Parts& parts = *parts_;
  const Endpoint& endpoint = parts.endpoints.emplace_back(parts.catalog, parts.ram, read_method,
                                                          Rights::kReadFolders, std::nullopt);
  const PacketSocket& lifeline = parts.door.emplace(std::move(options.lifeline));
  parts.KeepDoor([&parts, &endpoint, &lifeline, orphaned = options.orphaned] {
    std::optional<Packet> packet = lifeline.Receive();
    if (!packet) {
      orphaned();
      return false;
    }
    if (packet->bytes == kConnectGrpc) {
      grpc::AddInsecureChannelFromFd(endpoint.server.get(), packet->attachment.Release());
    } else {
      parts.leases.Serve(PacketSocket(std::move(packet->attachment)));
    }
    return true;
  });
}

Server::~Server() = default;

int Server::port() const { return parts_->endpoints.back().port; }

}  // namespace shardd
