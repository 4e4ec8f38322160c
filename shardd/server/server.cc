#include "shardd/server/server.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "shardd/base/log.h"
#include "shardd/server/endpoint.h"
#include "shardd/server/lease_server.h"
#include "shardd/server/node.h"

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

std::vector<Descriptor> ClaimPlaces(const Server::Shared& options) {
  const Path& state = options.node.state_folder.value();
  std::vector<Descriptor> claims;
  claims.push_back(Claim(absolute(options.socket).native() + ".lock", options.socket));
  claims.push_back(Claim(state / "lock", state));
  // It has copies of the models' small files.
  FileSystem::Real().CreateFolders(state / "index", S_IRWXU);
  return claims;
}

// While it lives, new sockets let in only their owner.
class OwnerOnly {
 public:
  OwnerOnly() = default;
  OwnerOnly(const OwnerOnly&) = delete;
  OwnerOnly& operator=(const OwnerOnly&) = delete;
  ~OwnerOnly() { umask(before_); }

 private:
  mode_t before_ = umask(S_IRWXG | S_IRWXO);
};

}  // namespace

struct Server::Parts {
  Parts(std::vector<Descriptor> places, const NodeOptions& options, ReadMethod read_method)
      : claims(std::move(places)), node(options, read_method), leases(node.ram()) {}

  ~Parts() {
    node.Stop();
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
          SleepFor(std::chrono::seconds(1), stop);
        }
      }
    });
  }

  // `serve` takes a connection and its user.
  template <typename Serve>
  void Listen(const Path& path, int type, std::optional<gid_t> group, Serve serve) {
    if (is_socket(path)) FileSystem::Real().Discard(path);
    const OwnerOnly permissions;
    const PacketSocket& door = doors.emplace_back(PacketSocket::Listen(path, type));
    sockets.push_back(path);
    if ((group && chown(path.c_str(), static_cast<uid_t>(-1), *group) != 0) ||
        chmod(path.c_str(), 0660) != 0) {
      FailSystem("give --socket-group the socket", path.native());
    }
    KeepDoor([&door, serve] {
      std::optional<PacketSocket> client = door.Accept();
      if (!client) return false;
      Descriptor connection = std::move(*client).Release();
      const User user = User::PeerOf(connection);
      serve(std::move(connection), user);
      return true;
    });
  }

  // For one thread at a time.
  void ServeGrpc(Descriptor socket, const User& user, Rights rights) {
    constexpr size_t kMostCallers = 512;
    const Caller caller{.rights = rights, .user = user, .name = user.Name()};
    if (local.size() == kMostCallers && !local.contains(caller)) {
      Fail(ErrorCode::kExhausted, "refusing {}: {} users have connected since the daemon started",
           caller.name, kMostCallers);
    }
    local.try_emplace(caller, node, caller).first->second.Serve(std::move(socket));
  }

  void ServeLeases(Descriptor socket, const User& user) {
    leases.Serve(PacketSocket(std::move(socket)), [this, user](const Digest& id) {
      return node.Attach(id, user.Name(), "shared memory");
    });
  }

  std::vector<Descriptor> claims;
  Node node;
  LeaseServer leases;
  std::optional<Endpoint> tcp;
  std::map<Caller, Endpoint> local;
  std::vector<Path> sockets;
  std::list<PacketSocket> doors;  // The two sockets, or the lifeline.
  std::vector<std::jthread> doorkeepers;
};

Server::Server(const Shared& options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(ClaimPlaces(options), options.node, read_method)) {
  Parts& parts = *parts_;
  const Path socket = absolute(options.socket);
  if (options.tcp) parts.tcp.emplace(parts.node, *options.tcp);
  parts.Listen(LeaseSocketOf(socket), SOCK_SEQPACKET, options.socket_group,
               std::bind_front(&Parts::ServeLeases, &parts));
  parts.Listen(socket, SOCK_STREAM, options.socket_group,
               [&parts, named = options.writers](Descriptor connection, const User& user) {
                 const std::optional<gid_t> writers = named ? named : parts.node.store_writers();
                 const bool may_change = user.id == 0 || user.id == geteuid() ||
                                         (writers && std::ranges::contains(user.groups, *writers));
                 parts.ServeGrpc(std::move(connection), user,
                                 may_change ? Rights::kChange : Rights::kRead);
               });
}

Server::Server(Private options, ReadMethod read_method)
    : parts_(std::make_unique<Parts>(std::vector<Descriptor>(), options.node, read_method)) {
  Parts& parts = *parts_;
  const PacketSocket& lifeline = parts.doors.emplace_back(std::move(options.lifeline));
  parts.KeepDoor([&parts, &lifeline, orphaned = options.orphaned] {
    std::optional<Packet> packet = lifeline.Receive();
    if (!packet) {
      orphaned();
      return false;
    }
    if (packet->bytes == kConnectGrpc) {
      parts.ServeGrpc(std::move(packet->attachment), User::Self(), Rights::kParent);
    } else {
      parts.ServeLeases(std::move(packet->attachment), User::Self());
    }
    return true;
  });
}

Server::~Server() = default;

int Server::port() const { return parts_->tcp ? parts_->tcp->port() : 0; }

v1::StatusReply Server::Status(const v1::StatusRequest& request) const {
  return parts_->node.Status(request);
}

}  // namespace shardd
