// The two streams that the benchmark compares: a daemon's tiles, and gRPC with nothing on top.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace shardd::bench {

struct Transfer {
  uint64_t bytes = 0;
  std::chrono::duration<double> time{};
};

// Calls `receive`, which returns a count of bytes, until `bytes` have come. A quarter as many come
// first, untimed, while buffers are mapped and flow control opens its windows.
template <typename Receive>
Transfer TimeTransfer(uint64_t bytes, Receive receive) {
  for (uint64_t warm_up = 0; warm_up < bytes / 4;) warm_up += receive();
  Transfer transfer;
  const auto start = std::chrono::steady_clock::now();
  while (transfer.bytes < bytes) transfer.bytes += receive();
  transfer.time = std::chrono::steady_clock::now() - start;
  return transfer;
}

// Streams a model's tiles, pass after pass, as an engine with nothing resident would.
Transfer PullTiles(const std::string& address, const std::string& model, uint64_t bytes);

// Listens on loopback, prints its port, and sends each caller the same 1 MiB until it hangs up.
[[noreturn]] void SendBareStreams();
// Drops each message unread: nothing is parsed, copied or checked.
Transfer ReceiveBareStream(const std::string& address, uint64_t bytes);

}  // namespace shardd::bench
