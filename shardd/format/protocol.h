// What a client and a daemon must agree on, besides the messages in proto/.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shardd/base/file.h"
#include "shardd/base/size.h"
#include "shardd/format/blocks.h"

namespace shardd {

inline constexpr uint32_t kProtocolVersion = 1;

inline constexpr uint64_t kLargestFetch = 64 * kMiB;
inline constexpr int kLargestMessage = 1024 * 1024 * 1024;  // A manifest, with its tokenizer.

// Some bytes of one tensor of a model.
struct Range {
  uint32_t tensor = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
};

// What a lease counts against its session's window. The daemon reads whole blocks, in whole pages.
constexpr uint64_t LeaseCost(uint64_t length) { return length + 2 * (kBlockBytes + kPageBytes); }

// gRPC cannot carry descriptors, so leases have a socket of their own beside the daemon's.
inline Path LeaseSocketOf(const Path& socket) { return socket.native() + ".leases"; }

// A private daemon listens nowhere. It inherits a packet socket, its lifeline, and ends when that
// closes. Its parent connects by sending one of these words along with one end of a new socket.
inline constexpr std::string_view kConnectGrpc = "grpc";
inline constexpr std::string_view kConnectLeases = "leases";

// The error for a peer that speaks another version.
void CheckProtocol(uint32_t version, std::string_view peer);

}  // namespace shardd
