#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "shardd/base/command_line.h"
#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/log.h"
#include "shardd/base/size.h"
#include "shardd/server/server.h"

namespace shardd {
namespace {

struct Flags {
  std::optional<Path> store;
  std::optional<Path> socket;
  std::optional<Path> state_folder;
  std::optional<std::string> listen;
  bool insecure = false;
  std::vector<Path> inboxes;
  std::optional<uint64_t> ram;
  std::string reader = "auto";
  std::optional<int> lifeline;
};

void CheckListenAddress(const std::string& address, bool insecure) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos)
    Fail(ErrorCode::kUsage, "--listen takes HOST:PORT, not {}", address);
  const std::string host = address.substr(0, colon);
  const bool is_loopback =
      host == "localhost" || host == "[::1]" ||
      (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
  if (!is_loopback && !insecure) {
    Fail(ErrorCode::kUsage,
         "anyone who can reach {} could read every model in the store: pass --insecure to allow "
         "that",
         address);
  }
}

ReadMethod ChooseReadMethod(const std::string& flag) {
  if (flag == "auto") return BestReadMethod();
  return flag == NameOf(ReadMethod::kPread) ? ReadMethod::kPread : ReadMethod::kIoUring;
}

Server::Shared SharedOptions(const Flags& flags) {
  constexpr uint64_t kLeastRam = 32 * kMiB;
  if (!flags.store) Fail(ErrorCode::kUsage, "--store is required (see shardd --help)");
  for (const std::optional<Path>& path : {flags.store, flags.socket, flags.state_folder}) {
    // The config's parser keeps the quotes of a value that follows a no-break space.
    if (path && path->native().contains('"')) {
      Fail(ErrorCode::kUsage, "the path {:?} holds a quote: look for a stray character before it",
           path->native());
    }
  }
  if (flags.listen) CheckListenAddress(*flags.listen, flags.insecure);
  const uint64_t ram = flags.ram ? *flags.ram : AvailableMemory() / 2;
  if (ram < kLeastRam)
    Fail(ErrorCode::kUsage, "--ram must be at least {}", FormatSizeFlag(kLeastRam));
  const Path state = flags.state_folder ? *flags.state_folder
                                        : UserFolder("XDG_STATE_HOME", ".local/state") / "shardd";
  return {.store = *flags.store,
          .socket = absolute(flags.socket.value_or(state / "shardd.sock")),
          .state_folder = state,
          .ram = ram,
          .listen = flags.listen,
          .inboxes = flags.inboxes};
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
  std::optional<Server> server;
  if (flags.lifeline) {
    server.emplace(Server::Private{.store = flags.store,
                                   .lifeline = Descriptor(*flags.lifeline),
                                   .orphaned = [] { kill(getpid(), SIGTERM); }},
                   method);
  } else {
    const Server::Shared options = SharedOptions(flags);
    server.emplace(options, method);
    SetUpLog("shardd", /*with_time=*/true);
    LogInfo(std::format("serving {} with {} of RAM at unix:{}{}", options.store.native(),
                        FormatSize(options.ram), options.socket.native(),
                        options.listen ? std::format(" and on port {}", server->port()) : ""));
  }
  int received = 0;
  sigwait(&endings, &received);
  // An orderly end removes half-written files, but a hung store must not keep the daemon alive.
  alarm(10);
}

}  // namespace
}  // namespace shardd

int main(int argc, char** argv) {
  shardd::Flags flags;
  return shardd::RunProgram(argc, argv, "shardd", [&](CLI::App& app) {
    app.description("Serves a store's models to this node's clients, from one copy in RAM.");
    app.add_option("--store", flags.store, "The store's folder, which is made if need be")
        ->type_name("DIR");
    app.add_option("--socket", flags.socket, "The Unix socket [STATE-DIR/shardd.sock]")
        ->type_name("PATH");
    app.add_option("--listen", flags.listen, "Also serve reads over TCP")->type_name("HOST:PORT");
    app.add_flag("--insecure", flags.insecure,
                 "Allow --listen beyond loopback, open to all who reach it");
    shardd::AddSizeOption(app, "--ram", flags.ram, "RAM for tiles [half of what is free]");
    app.add_option("--state-dir", flags.state_folder,
                   "A local folder for the index [~/.local/state/shardd]")
        ->type_name("DIR");
    app.add_option("--import-from", flags.inboxes,
                   "Import folders below this one for callers who can read them")
        ->type_name("DIR")
        ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
    app.add_option("--reader", flags.reader, "How to read the store [auto]")
        ->envname("SHARDD_READER")
        ->check(CLI::IsMember({"auto", "io_uring", "pread"}));
    app.add_option("--lifeline", flags.lifeline)->group("");
    app.set_config("--config", "", "A TOML file with any of these flags as keys")
        ->type_name("FILE");
    app.allow_config_extras(CLI::config_extras_mode::error);
    shardd::AddExamples(app,
                        {"shardd --store /nas/models --socket /run/shardd/shardd.sock --ram 64GiB",
                         "shardd --store /nas/models --listen 127.0.0.1:7450"});
    app.callback([&] { shardd::Serve(flags); });
  });
}
