#include "shardd/client/daemon_flags.h"

#include <CLI/CLI.hpp>
#include <fstream>

#include "shardd/base/host.h"

namespace shardd {

void DaemonFlags::AddTo(CLI::App& command) {
  constexpr double kDay = 86'400;
  // An unset variable in a script must not pick the user's own store.
  const auto not_empty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  CLI::Option* address =
      command.add_option("--daemon", address_, "The daemon to use [$SHARDD_ADDRESS]")
          ->type_name("unix:PATH|HOST:PORT")
          ->check(not_empty);
  command.add_option("--store", store_, "Start a private daemon on this store [$SHARDD_STORE]")
      ->type_name("DIR")
      ->check(not_empty)
      ->excludes(address);
  command
      .add_option("--wait", patience_seconds_, "How long to wait for a daemon that is down [60]")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, kDay).description(""));
}

Daemon DaemonFlags::Connect() const {
  const std::optional<std::string> address = Address();
  return address ? ConnectTo(*address) : StartPrivate();
}

Daemon DaemonFlags::ConnectTo(const std::string& address) const {
  return Daemon::Connect(address, std::chrono::duration<double>(patience_seconds_));
}

Daemon DaemonFlags::StartPrivate() const {
  const std::optional<std::string> store = store_ ? store_ : Environment("SHARDD_STORE");
  return Daemon::StartPrivate(store ? Path(*store)
                                    : UserFolder("XDG_DATA_HOME", ".local/share") / "shardd/store");
}

std::optional<std::string> DaemonFlags::Address() const {
  if (address_ || store_) return address_;
  if (auto address = Environment("SHARDD_ADDRESS")) return address;
  if (Environment("SHARDD_STORE")) return std::nullopt;
  if (std::string address; std::ifstream("/etc/shardd/address") >> address) return address;
  return std::nullopt;
}

}  // namespace shardd
