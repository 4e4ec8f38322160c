#include <algorithm>
#include <ranges>
#include <vector>

#include "shardd/client/daemon.h"
#include "shardd/client/tile_stream.h"
#include "shardd/format/tiles.h"
#include "tools/bench/grpc_probe/streams.h"

namespace shardd::bench {
namespace {

std::vector<TileStream::Tile> TilesOf(const Manifest& manifest) {
  std::vector<TileStream::Tile> tiles;
  for (uint32_t index = 0; index < manifest.tensors.size(); ++index) {
    const Tensor& tensor = manifest.tensors[index];
    const uint64_t rows = tensor.shape.size() == 2 ? tensor.shape.front() : 1;
    const uint64_t row_bytes = tensor.size / rows;
    const uint64_t step = RowsPerTile(rows, row_bytes) * row_bytes;
    for (uint64_t offset = 0; offset < tensor.size; offset += step) {
      const uint64_t length = std::min(step, tensor.size - offset);
      tiles.push_back({.range = {.tensor = index, .offset = offset, .length = length}});
    }
  }
  return tiles;
}

}  // namespace

Transfer PullTiles(const std::string& address, const std::string& model, uint64_t bytes) {
  constexpr uint64_t kWindow = 8 * kTileBytes;
  const Daemon daemon = Daemon::Connect(address, std::chrono::seconds(10));
  const OpenedModel opened = daemon.Open(model, {});
  const std::vector<TileStream::Tile> tiles = TilesOf(opened.manifest);
  const auto pass = std::views::iota(size_t{0}, tiles.size()) | std::ranges::to<std::vector>();

  TileStream stream(daemon.OpenChannel(opened.id, {.least = kWindow, .wanted = kWindow}), tiles);
  stream.Schedule(pass);
  size_t taken = 0;
  return TimeTransfer(bytes, [&] {
    if (taken++ % pass.size() == 0) stream.Schedule(pass);  // The ring runs on into the next pass.
    return stream.Next()->bytes.size();
  });
}

}  // namespace shardd::bench
