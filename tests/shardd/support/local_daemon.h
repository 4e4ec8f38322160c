#pragma once

#include <sys/socket.h>

#include <memory>
#include <optional>

#include "shardd/server/lease_server.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/tiled_model.h"

namespace shardd {

// The lease path of a daemon, with no gRPC, and one model that is twice the size of its RAM.
struct LocalDaemon : testing::Test {
  static constexpr uint64_t kRam = 12 * kMiB;

  PacketSocket Connect() {
    auto [ours, theirs] = SocketPair(SOCK_SEQPACKET);
    server->Serve(PacketSocket(std::move(theirs)),
                  [this](const Digest& id) { return Model::InStore(store, id); });
    return PacketSocket(std::move(ours));
  }

  std::unique_ptr<Channel> Open(uint64_t window = TiledModel::kLeastWindow) {
    return OpenSharedMemoryChannel(Connect(), tiled.model()->id(),
                                   {.least = window, .wanted = window});
  }

  // A session ends a moment after its client hangs up, so this waits.
  bool AllIsFreed() const {
    return Eventually([&] {
      const RamTier::Usage usage = ram.usage();
      return usage.leases == 0 && usage.leased == 0 && usage.sessions == 0 && usage.reserved == 0;
    });
  }

  Scratch scratch;
  Store store{scratch / "store"};
  TiledModel tiled{store, "model", /*seed=*/1, /*layers=*/24};
  RamTier ram{{.capacity = kRam}};
  std::optional<LeaseServer> server{std::in_place, ram};
};

}  // namespace shardd
