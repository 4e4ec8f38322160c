#include "shardd/client/private_daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <vector>

#include "shardd/base/error.h"
#include "shardd/format/protocol.h"

namespace shardd {
namespace {

std::string DaemonProgram() {
  std::error_code ignored;
  const Path beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("shardd");
  return is_regular_file(beside, ignored) ? beside.native() : "shardd";
}

}  // namespace

PrivateDaemon::PrivateDaemon(const std::optional<Path>& store)
    : PrivateDaemon(store, SocketPair(SOCK_SEQPACKET)) {}

PrivateDaemon::PrivateDaemon(const std::optional<Path>& store,
                             std::pair<Descriptor, Descriptor> lifeline)
    : lifeline_(std::move(lifeline.first)) {
  std::vector<std::string> words = {DaemonProgram(), "--lifeline=0"};
  if (store) words.push_back("--store=" + store->native());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, lifeline.second.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  const int status =
      posix_spawnp(&child_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) FailSystem("start", words[0], status);
}

PrivateDaemon::~PrivateDaemon() {
  lifeline_.Shutdown();
  TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
}

Descriptor PrivateDaemon::Connect(std::string_view kind) const {
  auto [ours, theirs] =
      SocketPair(kind == kConnectGrpc ? SOCK_STREAM | SOCK_NONBLOCK : SOCK_SEQPACKET);
  if (!lifeline_.Send(kind, &theirs)) Fail(ErrorCode::kUnavailable, "the private daemon has ended");
  return std::move(ours);
}

}  // namespace shardd
