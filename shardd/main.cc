#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "proto/node.pb.h"
#include "shardd/base/command_line.h"
#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/host_list.h"
#include "shardd/base/log.h"
#include "shardd/base/notify.h"
#include "shardd/base/size.h"
#include "shardd/base/user.h"
#include "shardd/monitor/monitor.h"
#include "shardd/server/server.h"

namespace shardd {
namespace {

struct Flags {
  NodeOptions node;
  std::optional<std::string> store_timeout;
  std::optional<uint64_t> disk;
  std::optional<Path> socket;
  std::optional<std::string> socket_group;
  std::optional<std::string> writers;
  std::optional<std::string> listen;
  std::optional<std::string> http;
  std::optional<Path> certificate;
  std::optional<Path> key;
  std::optional<Path> authorities;
  std::optional<Path> token;
  std::optional<Path> write_token;
  bool insecure = false;
  bool public_http = false;
  std::string reader = "auto";
  std::optional<int> lifeline;
};

ReadMethod ChooseReadMethod(const std::string& flag) {
  if (flag == "auto") return BestReadMethod();
  return flag == NameOf(ReadMethod::kPread) ? ReadMethod::kPread : ReadMethod::kIoUring;
}

Server::Tcp TcpOptions(const std::string& address, const Flags& flags) {
  if (!address.contains(':')) Fail(ErrorCode::kUsage, "--listen takes HOST:PORT, not {}", address);
  if (!IsLoopback(address) && !flags.insecure && !(flags.certificate && flags.token)) {
    Fail(ErrorCode::kUsage,
         "anyone who can reach {} could read every model in the store: give --tls-cert, --tls-key "
         "and --token-file, or pass --insecure to allow that",
         address);
  }
  Server::Tcp tcp{.address = address,
                  .certificate = flags.certificate.transform(ReadFile).value_or(""),
                  .key = flags.key.transform(ReadFile).value_or(""),
                  .read_token = flags.token.transform(ReadToken).value_or(""),
                  .write_token = flags.write_token.transform(ReadToken).value_or("")};
  if (flags.certificate && (tcp.certificate.empty() || tcp.key.empty())) {
    Fail(ErrorCode::kInvalid, "the file of --tls-cert or --tls-key is empty");
  }
  if (flags.write_token && tcp.write_token == tcp.read_token) {
    Fail(ErrorCode::kUsage, "the two tokens are the same, so every reader could change the store");
  }
  return tcp;
}

// Bytes from another host could be anyone's unless TLS says whose they are.
void SetUpRemotes(const Flags& flags, NodeOptions& node) {
  node.credentials = {.authorities = flags.authorities.transform(ReadFile).value_or(""),
                      .token = flags.token.transform(ReadToken).value_or(""),
                      .insecure = flags.insecure};
  const auto checked = [&](const std::string& host) {
    std::string address = WithPort(host);
    if (!IsLoopback(address) && !flags.insecure && !node.credentials.UseTls(address)) {
      Fail(ErrorCode::kUsage,
           "{} is beyond loopback: give --tls-ca and --token-file, or pass --insecure", address);
    }
    return address;
  };
  node.upstream = node.upstream.transform(checked);
  for (const std::string& list : std::exchange(node.peers, {})) {
    for (const std::string& host : ExpandHostList(list)) node.peers.push_back(checked(host));
  }
}

Server::Shared SharedOptions(const Flags& flags, NodeOptions node) {
  constexpr uint64_t kLeastRam = 32 * kMiB;
  if (!node.store && !node.upstream)
    Fail(ErrorCode::kUsage, "--store or --upstream is required (see shardd --help)");
  for (const std::optional<Path>& path : {node.store, flags.socket, node.state_folder}) {
    // The config's parser keeps the quotes of a value that follows a no-break space.
    if (path && path->native().contains('"')) {
      Fail(ErrorCode::kUsage, "the path {:?} holds a quote: look for a stray character before it",
           path->native());
    }
  }
  if (!node.ram) node.ram = AvailableMemory() / 2;
  if (node.ram < kLeastRam)
    Fail(ErrorCode::kUsage, "--ram must be at least {}", FormatSizeFlag(kLeastRam));
  node.disk = flags.disk.value_or(0);
  if (!node.state_folder)
    node.state_folder = UserFolder("XDG_STATE_HOME", ".local/state") / "shardd";
  for (Path& inbox : node.inboxes) inbox = canonical(inbox);
  SetUpRemotes(flags, node);
  return {.node = node,
          .socket = absolute(flags.socket.value_or(*node.state_folder / "shardd.sock")),
          .socket_group = flags.socket_group.transform(FindGroup),
          .writers = flags.writers.transform(FindGroup),
          .tcp = flags.listen.transform([&](auto& address) { return TcpOptions(address, flags); })};
}

// Each segment of the arena and each client takes a descriptor.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void Serve(const Flags& flags) {
  // Blocked before any thread starts, so that only the wait below receives them.
  sigset_t endings;
  sigemptyset(&endings);
  for (const int ending : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&endings, ending);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  AllowAllDescriptors();

  const ReadMethod method = ChooseReadMethod(flags.reader);
  NodeOptions node = flags.node;
  if (flags.store_timeout) node.store_timeout = ParseDuration(*flags.store_timeout);
  std::optional<Server> server;
  std::optional<Monitor> monitor;
  if (flags.lifeline) {
    server.emplace(Server::Private{.node = node,
                                   .lifeline = Descriptor(*flags.lifeline),
                                   .orphaned = [] { kill(getpid(), SIGTERM); }},
                   method);
  } else {
    const Server::Shared options = SharedOptions(flags, node);
    server.emplace(options, method);
    if (flags.http) {
      monitor.emplace(*flags.http, flags.public_http || flags.insecure,
                      std::bind_front(&Server::Status, &*server));
    }
    SetUpLog("shardd", /*with_time=*/true);
    LogInfo(std::format("serving {} with {} of RAM{} at unix:{}{}{}",
                        node.store ? node.store->native() : node.upstream.value_or(""),
                        FormatSize(options.node.ram.value_or(0)),
                        flags.disk ? std::format(" and {} of disk", FormatSize(*flags.disk)) : "",
                        options.socket.native(),
                        options.tcp ? std::format(" and on port {}", server->port()) : "",
                        monitor ? std::format(", with HTTP on port {}", monitor->port()) : ""));
    NotifyServiceManager("READY=1");
  }
  int received = 0;
  sigwait(&endings, &received);
  if (!flags.lifeline) NotifyServiceManager("STOPPING=1");
  // An orderly end removes half-written files, but a hung store must not keep the daemon alive.
  alarm(10);
}

void Define(CLI::App& app, Flags& flags) {
  const auto add = [&](const std::string& flag, auto& value, const std::string& type,
                       const std::string& help) {
    return app.add_option(flag, value, help)->type_name(type);
  };
  NodeOptions& node = flags.node;
  app.description(
      "Serves a store's models to this node's clients, from one copy in RAM and on disk.");
  add("--upstream", node.upstream, "HOST:PORT",
      "A daemon to read from, on a node that does not mount the store")
      ->excludes(add("--store", node.store, "DIR", "The store's folder, which is made if need be"));
  add("--peer", node.peers, "HOSTS",
      "Nodes to fill from: a Slurm host list, or a name with many addresses");
  add("--store-timeout", flags.store_timeout, "DURATION",
      "How long a job waits for a hung store [1h]")
      ->envname("SHARDD_STORE_TIMEOUT");
  add("--import-from", node.inboxes, "DIR",
      "Import folders below this one for callers who can read them")
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""));

  AddSizeOption(app, "--ram", node.ram, "RAM for tiles [half of what is free]");
  AddSizeOption(app, "--disk", flags.disk, "Disk for tiles, in the state folder [none]");
  AddSizeOption(app, "--pin-limit", node.pin_limit,
                "What one user may pin in each tier [half of it]");
  add("--state-dir", node.state_folder, "DIR",
      "A local folder for the index and the disk tier [~/.local/state/shardd]");
  add("--reader", flags.reader, "", "How to read files [auto]")
      ->envname("SHARDD_READER")
      ->check(CLI::IsMember({"auto", "io_uring", "pread"}));

  add("--socket", flags.socket, "PATH", "The Unix socket [STATE-DIR/shardd.sock]");
  add("--socket-group", flags.socket_group, "GROUP", "Who may use it [the daemon's own group]");
  add("--writers", flags.writers, "GROUP",
      "Who among them may change the store [the store's group]");
  add("--listen", flags.listen, "HOST:PORT", "Also serve over TCP");
  CLI::Option* certificate =
      add("--tls-cert", flags.certificate, "FILE", "Its certificate, in PEM");
  certificate->needs(
      add("--tls-key", flags.key, "FILE", "That certificate's key")->needs(certificate));
  add("--tls-ca", flags.authorities, "FILE",
      "Who signed the certificates of the upstream and the peers");
  add("--token-file", flags.token, "FILE",
      "The token that lets a TCP caller read, here and at other nodes");
  add("--write-token-file", flags.write_token, "FILE",
      "The token that also lets it pin, and change the store");
  add("--http", flags.http, "HOST:PORT", "Serve a status page, /metrics and /healthz");
  app.add_flag("--public-http", flags.public_http,
               "Allow --http beyond loopback, open to all who reach it");
  app.add_flag("--insecure", flags.insecure,
               "Allow addresses beyond loopback without TLS and a token");

  app.add_option("--lifeline", flags.lifeline)->group("");
  app.set_config("--config", "", "A TOML file with any of these flags as keys")->type_name("FILE");
  app.allow_config_extras(CLI::config_extras_mode::error);
  AddExamples(app, {"shardd --store /nas/models --socket /run/shardd/shardd.sock --ram 64GiB",
                    "shardd --store /nas/models --state-dir /nvme/shardd --disk 2TB",
                    "shardd --config /etc/shardd/shardd.toml"});
  app.callback([&flags] { Serve(flags); });
}

}  // namespace
}  // namespace shardd

int main(int argc, char** argv) {
  shardd::Flags flags;
  return shardd::RunProgram(argc, argv, "shardd",
                            [&](CLI::App& app) { shardd::Define(app, flags); });
}
