#include "shardd/server/server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <list>
#include <map>
#include <thread>
#include <tuple>

#include "proto/health.pb.h"
#include "shardd/base/log.h"
#include "shardd/client/grpc_status.h"
#include "shardd/server/curator.h"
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

// One gRPC server. gRPC does not say who is behind a Unix socket, so each caller has its own.
struct Endpoint {
  Endpoint(Catalog& catalog, RamTier& ram, ReadMethod read_method, std::span<const Path> inboxes,
           Caller who, const std::optional<std::string>& address)
      : caller(std::move(who)),
        sources(caller, inboxes),
        service(catalog, ram, read_method, caller, sources),
        curator(catalog, caller, sources) {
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
    builder.RegisterService(&curator);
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

  Caller caller;
  Sources sources;
  Service service;
  Curator curator;
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

}  // namespace

struct Server::Parts {
  Parts(const std::optional<Path>& store, std::optional<Path> index_folder,
        const RamTier::Options& options)
      : read_method(options.method),
        catalog(store, std::move(index_folder)),
        ram(options),
        leases(ram, [this](const Digest& id) { return catalog.Hold(id); }) {}

  ~Parts() {
    for (const PacketSocket& door : doors) door.Shutdown();
    for (const Path& socket : sockets) FileSystem::Real().Discard(socket);
  }

  // Calls `admit` until it returns false. It may fail for a while, as when descriptors run out.
  template <typename Admit>
  void KeepDoor(Admit admit) {
    doorkeepers.emplace_back([admit](const std::stop_token& stop) {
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

  template <typename Serve>
  void Listen(const Path& path, int type, Serve serve) {
    if (is_socket(path)) FileSystem::Real().Discard(path);
    const GroupOnly permissions;
    const PacketSocket& door = doors.emplace_back(PacketSocket::Listen(path, type));
    sockets.push_back(path);
    KeepDoor([&door, serve] {
      std::optional<PacketSocket> client = door.Accept();
      if (client) serve(std::move(*client));
      return client.has_value();
    });
  }

  // For one thread at a time.
  void ServeGrpc(const Caller& caller, Descriptor socket) {
    const Endpoint& endpoint =
        local.try_emplace(caller, catalog, ram, read_method, inboxes, caller, std::nullopt)
            .first->second;
    fcntl(socket.get(), F_SETFL, O_NONBLOCK);
    grpc::AddInsecureChannelFromFd(endpoint.server.get(), socket.Release());
  }

  ReadMethod read_method;
  std::vector<Path> inboxes;
  std::list<Descriptor> claims;
  Catalog catalog;
  RamTier ram;
  LeaseServer leases;
  std::optional<Endpoint> tcp;
  std::map<Caller, Endpoint> local;
  std::vector<Path> sockets;
  std::list<PacketSocket> doors;  // The two sockets, or the lifeline.
  std::vector<std::jthread> doorkeepers;
};

Server::Server(const Shared& options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(
          options.store, options.state_folder / "index",
          RamTier::Options{.capacity = options.ram, .method = read_method})) {
  Parts& parts = *parts_;
  const Path socket = absolute(options.socket);
  parts.claims.push_back(Claim(socket.native() + ".lock", socket));
  parts.claims.push_back(Claim(options.state_folder / "lock", options.state_folder));
  for (const Path& inbox : options.inboxes) parts.inboxes.push_back(canonical(inbox));
  parts.catalog.store().Create();
  parts.catalog.List();

  if (options.listen) {
    parts.tcp.emplace(parts.catalog, parts.ram, read_method, parts.inboxes, Caller(),
                      options.listen);
  }
  parts.Listen(LeaseSocketOf(socket), SOCK_SEQPACKET,
               [&parts](PacketSocket client) { parts.leases.Serve(std::move(client)); });
  parts.Listen(socket, SOCK_STREAM, [&parts](PacketSocket client) {
    Descriptor connection = std::move(client).Release();
    const Caller caller{.rights = Rights::kChange, .user = User::PeerOf(connection)};
    parts.ServeGrpc(caller, std::move(connection));
  });
}

Server::Server(Private options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(options.store, std::nullopt,
                                     RamTier::Options{.method = read_method})) {
  Parts& parts = *parts_;
  const PacketSocket& lifeline = parts.doors.emplace_back(std::move(options.lifeline));
  parts.KeepDoor([&parts, &lifeline, orphaned = options.orphaned] {
    std::optional<Packet> packet = lifeline.Receive();
    if (!packet) {
      orphaned();
      return false;
    }
    if (packet->bytes == kConnectGrpc) {
      parts.ServeGrpc({.rights = Rights::kParent, .user = User::Self()},
                      std::move(packet->attachment));
    } else {
      parts.leases.Serve(PacketSocket(std::move(packet->attachment)));
    }
    return true;
  });
}

Server::~Server() = default;

int Server::port() const { return parts_->tcp ? parts_->tcp->port : 0; }

}  // namespace shardd
