#include "tools/bench/grpc_probe/tile_check.h"

#include <algorithm>
#include <array>
#include <random>
#include <sstream>
#include <vector>

#include "shardd/base/error.h"
#include "shardd/base/file.h"
#include "shardd/client/daemon.h"

namespace shardd::bench {
namespace {

struct KnownTile {
  Range range;
  Digest hash;
};

std::vector<KnownTile> ReadHashes(const std::string& path, const Manifest& manifest) {
  std::vector<KnownTile> tiles;
  std::istringstream lines(ReadFile(path));
  std::string name;
  std::string hash;
  for (Range range; lines >> name >> range.offset >> range.length >> hash;) {
    const auto tensor = std::ranges::find(manifest.tensors, name, &Tensor::name);
    if (tensor == manifest.tensors.end()) Fail(ErrorCode::kNotFound, "there is no tensor {}", name);
    range.tensor = static_cast<uint32_t>(tensor - manifest.tensors.begin());
    tiles.push_back({.range = range, .hash = Digest::FromHex(hash)});
  }
  if (tiles.empty() || !lines.eof()) Fail(ErrorCode::kInvalid, "{} is not a list of tiles", path);
  return tiles;
}

}  // namespace

void CheckTiles(const std::string& address, const std::string& model, const std::string& hashes,
                uint64_t seed, Duration duration) {
  constexpr size_t kAtOnce = 2;
  const Daemon daemon = Daemon::Connect(address, std::chrono::minutes(1));
  const OpenedModel opened = daemon.Open(model, {});
  const std::vector<KnownTile> tiles = ReadHashes(hashes, opened.manifest);
  uint64_t window = 0;
  for (const KnownTile& tile : tiles) {
    window = std::max(window, kAtOnce * LeaseCost(tile.range.length));
  }
  const auto channel = daemon.OpenChannel(opened.id, {.least = window, .wanted = window});

  std::mt19937_64 random(seed);
  uint64_t last_fetch = 0;
  const auto end = std::chrono::steady_clock::now() + duration;
  while (std::chrono::steady_clock::now() < end) {
    std::array<const KnownTile*, kAtOnce> chosen{};
    std::array<Fetch, kAtOnce> fetches;
    for (size_t i = 0; i < kAtOnce; ++i) {
      chosen[i] = &tiles[random() % tiles.size()];
      fetches[i] = {.id = ++last_fetch, .range = chosen[i]->range};
    }
    channel->Request(fetches);
    // The first is held while the next arrives, so a buffer that is reused too soon would show.
    std::array<Lease, kAtOnce> leases;
    for (size_t i = 0; i < kAtOnce; ++i) leases[i] = channel->Await(fetches[i].id);
    for (size_t i = 0; i < kAtOnce; ++i) {
      Hasher hasher;
      hasher.Add(leases[i]->bytes);
      if (const Range& range = chosen[i]->range; hasher.Finish() != chosen[i]->hash) {
        Fail(ErrorCode::kCorrupt, "wrong bytes at {} in {}", range.offset,
             opened.manifest.tensors[range.tensor].name);
      }
    }
  }
}

}  // namespace shardd::bench
