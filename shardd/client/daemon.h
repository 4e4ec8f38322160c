#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "shardd/base/progress.h"
#include "shardd/client/channel.h"
#include "shardd/format/manifest.h"

namespace shardd {

// proto/daemon.proto describes each field.
struct DaemonStatus {
  std::string version;
  std::string store;
  std::string store_id;
  std::string reader;
  uint64_t ram_capacity = 0;
  uint64_t ram_used = 0;
  uint64_t ram_leased = 0;
  uint64_t ram_reserved = 0;
  uint64_t clients = 0;
  uint64_t leases = 0;
  uint64_t bytes_served = 0;
  uint64_t bytes_read = 0;
  double read_seconds = 0;
};

// The caller's token goes with it, from HF_TOKEN or from the file that `hf auth login` writes.
struct HubId {
  std::string id;
  std::string revision;
};

// A checkpoint outside the store. Only a private daemon reads folders.
using CheckpointSource = std::variant<Path, HubId>;

struct OpenedModel {
  // One of the small files that were asked for, or null if the model lacks it.
  const std::string* FindFile(const std::string& name) const;

  Digest id;
  Manifest manifest;
  std::map<std::string, std::string> files;
};

// A connection to a daemon. Thread-safe. It must outlive its channels.
class Daemon {
 public:
  // `address` is unix:PATH or HOST:PORT. A daemon that is down is awaited for `patience`.
  static Daemon Connect(const std::string& address, std::chrono::duration<double> patience);
  // Starts a daemon for this process alone. One that only reads folders needs no store.
  static Daemon StartPrivate(const std::optional<Path>& store);

  Daemon(Daemon&& other) noexcept;
  Daemon& operator=(Daemon&& other) noexcept;
  ~Daemon();

  // Empty for a private daemon.
  const std::string& address() const;
  bool is_private() const { return address().empty(); }
  // Whether tiles come through shared memory, and not over gRPC.
  bool is_local() const { return is_private() || address().starts_with("unix:"); }

  DaemonStatus Status() const;
  // Imports it under its own id.
  void Import(const HubId& hub, const ProgressListener& listener) const;

  // Both return the manifest and those of the small files in `files` that the model has.
  OpenedModel Open(const std::string& name, const std::vector<std::string>& files) const;
  // A folder can then be read in place. A Hub model is only described: no weights are fetched.
  OpenedModel OpenSource(const CheckpointSource& source,
                         const std::vector<std::string>& files) const;

  std::unique_ptr<Channel> OpenChannel(const Digest& model, WindowRequest window) const;

 private:
  friend class Control;
  struct Connection;
  explicit Daemon(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection_;
};

}  // namespace shardd
