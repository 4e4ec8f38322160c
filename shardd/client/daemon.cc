#include "shardd/client/daemon.h"

#include <grpcpp/channel.h>
#include <grpcpp/create_channel_posix.h>
#include <unistd.h>

#include "shardd/base/log.h"
#include "shardd/base/repeater.h"
#include "shardd/base/utf8.h"
#include "shardd/client/connection.h"
#include "shardd/client/control.h"
#include "shardd/client/dial.h"
#include "shardd/client/grpc_channel.h"
#include "shardd/client/reconnecting_channel.h"

namespace shardd {
namespace {

constexpr std::string_view kUnixScheme = "unix:";

void CheckAddress(const std::string& address) {
  if (address.starts_with(kUnixScheme)) {
    const char* socket = &address[kUnixScheme.size()];
    if (access(socket, W_OK) != 0 && errno == EACCES) FailSystem("use", address);
    return;
  }
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || colon == 0 || colon + 1 == address.size() ||
      address.contains('/') ||
      address.find_first_not_of("0123456789", colon + 1) != std::string::npos) {
    Fail(ErrorCode::kUsage, "{:?} is not a daemon's address: write unix:PATH or HOST:PORT",
         address);
  }
}

}  // namespace

OpenedModel Daemon::Connection::Open(const v1::OpenRequest& request) const {
  CheckMaySend(request.source());
  const v1::OpenReply reply = request.has_source()
                                  ? Call(&v1::Daemon::Stub::Open, request)
                                  : CallAndSayIfSlow(&v1::Daemon::Stub::Open, request);
  if (!reply.notice().empty()) LogWarning(reply.notice());
  return {.id = Digest::FromBytes(reply.id()),
          .manifest = Manifest::Parse(reply.manifest()),
          .files = {reply.files().begin(), reply.files().end()}};
}

void Daemon::Connection::CheckMaySend(const v1::Source& source) const {
  if (is_exposed && !source.hub().token().empty()) {
    Fail(ErrorCode::kDenied, "your Hub token would reach {} unencrypted: use TLS, or its socket",
         Name());
  }
}

const std::string* OpenedModel::FindFile(const std::string& name) const {
  const auto found = files.find(name);
  return found == files.end() ? nullptr : &found->second;
}

Daemon Daemon::Connect(const std::string& address, std::chrono::duration<double> patience) {
  CheckAddress(address);
  auto connection = std::make_unique<Connection>();
  connection->address = address;
  connection->patience = patience;
  const bool is_local = address.starts_with(kUnixScheme);
  const Credentials credentials = is_local ? Credentials() : Credentials::FromEnvironment();
  connection->is_exposed = !is_local && !IsLoopback(address) && !credentials.UseTls(address);
  const auto channel = Dial(address, credentials);
  const auto start = std::chrono::system_clock::now();
  if (!channel->WaitForConnected(start + std::chrono::seconds(1))) {
    LogInfo("waiting for " + connection->Name());
    if (!channel->WaitForConnected(start +
                                   std::chrono::round<std::chrono::milliseconds>(patience))) {
      Fail(ErrorCode::kUnavailable, "{} did not answer within {:g} s: is it running{}?",
           connection->Name(), patience.count(),
           is_local ? ""
                    : ", and does SHARDD_TLS_CA agree with its certificate, or its lack of one");
    }
  }
  connection->channel = channel;
  connection->stub = v1::Daemon::NewStub(channel);
  CheckProtocol(connection->Call(&v1::Daemon::Stub::Status).protocol(), connection->Name());
  return Daemon(std::move(connection));
}

Daemon Daemon::StartPrivate(const std::optional<Path>& store) {
  auto connection = std::make_unique<Connection>();
  Descriptor socket = connection->child.emplace(store).Connect(kConnectGrpc);
  connection->channel =
      grpc::CreateCustomInsecureChannelFromFd("private", socket.Release(), DefaultArguments());
  connection->stub = v1::Daemon::NewStub(connection->channel);
  return Daemon(std::move(connection));
}

Daemon::Daemon(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Daemon::Daemon(Daemon&&) noexcept = default;
Daemon& Daemon::operator=(Daemon&&) noexcept = default;
Daemon::~Daemon() = default;

const std::string& Daemon::address() const { return connection_->address; }

DaemonStatus Daemon::Status() const {
  const v1::StatusReply reply = connection_->Call(&v1::Daemon::Stub::Status);
  return {.version = reply.version(),
          .store = reply.store(),
          .store_id = reply.store_id(),
          .reader = reply.reader(),
          .ram_capacity = reply.ram_capacity(),
          .ram_used = reply.ram_used(),
          .ram_leased = reply.ram_leased(),
          .ram_reserved = reply.ram_reserved(),
          .clients = reply.clients(),
          .leases = reply.leases(),
          .bytes_served = reply.bytes_served(),
          .bytes_read = reply.bytes_read(),
          .read_seconds = reply.read_seconds()};
}

void Daemon::Import(const HubId& hub, const ProgressListener& listener) const {
  v1::ImportRequest request;
  *request.mutable_source() = DescribeSource(hub);
  request.set_name(hub.id);
  Control(*this).Import(request, listener);
}

OpenedModel Daemon::Open(const std::string& name, const std::vector<std::string>& files) const {
  v1::OpenRequest request;
  request.set_name(CheckUtf8(name, "the name"));
  request.mutable_files()->Assign(files.begin(), files.end());
  return connection_->Open(request);
}

OpenedModel Daemon::OpenSource(const CheckpointSource& source,
                               const std::vector<std::string>& files) const {
  v1::OpenRequest request;
  *request.mutable_source() = DescribeSource(source);
  request.mutable_files()->Assign(files.begin(), files.end());
  return connection_->Open(request);
}

std::unique_ptr<Channel> Daemon::OpenChannel(const Digest& model, WindowRequest window) const {
  if (const std::optional<PrivateDaemon>& child = connection_->child) {
    return OpenSharedMemoryChannel(PacketSocket(child->Connect(kConnectLeases)), model, window);
  }
  const auto open = [&connection = *connection_, local = is_local(), model](WindowRequest asked) {
    if (!local) {
      return OpenGrpcChannel(*connection.stub, connection.Name(), IsLoopback(connection.address),
                             model, asked);
    }
    const Path socket = LeaseSocketOf(connection.address.substr(kUnixScheme.size()));
    return OpenSharedMemoryChannel(ConnectToLeaseSocket(socket), model, asked);
  };
  return std::make_unique<ReconnectingChannel>(
      ReconnectingChannel::Options{.open = open,
                                   .daemon_name = connection_->Name(),
                                   .patience = connection_->patience,
                                   .shares_memory = is_local()},
      window);
}

}  // namespace shardd
