#include "shardd/client/chunks.h"

#include <cstring>

#include "shardd/base/checksum.h"
#include "shardd/base/error.h"
#include "shardd/format/byte_planes.h"

namespace shardd {
namespace {

size_t LengthOf(const v1::Chunk& chunk) {
  return chunk.raw_length() > 0 ? chunk.raw_length() : chunk.data().size();
}

}  // namespace

void PackChunk(std::span<const std::byte> bytes, size_t element_bytes,
               std::shared_ptr<const void> owner, v1::Chunk& chunk) {
  chunk.set_checksum(Checksum(bytes));
  if (element_bytes == 0) {
    chunk.set_data(
        absl::MakeCordFromExternal({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                                   [owner = std::move(owner)] {}));
    return;
  }
  const auto frame = std::make_shared<std::string>();
  CompressFrame(bytes, element_bytes, *frame);
  chunk.set_data(absl::MakeCordFromExternal(*frame, [frame] {}));
  chunk.set_raw_length(bytes.size());
}

bool LinkMeter::PrefersCompression(uint64_t length) {
  // In bytes a second. One core compresses about 2 GB.
  constexpr double kSurelySlow = 300e6;
  constexpr double kSurelyFast = 1200e6;
  constexpr uint64_t kTrialEvery = 64;
  const std::scoped_lock lock(mutex_);
  const auto [plain, packed] = rates_;
  const bool is_trial = length > kChunkBytes && ranges_++ % kTrialEvery == 0;
  if (plain.seconds == 0) return !starts_plain_ && !is_trial;
  const double plain_rate = plain.bytes / plain.seconds;
  if (plain_rate > kSurelyFast) return false;
  const bool best =
      plain_rate < kSurelySlow || packed.seconds == 0 || packed.bytes / packed.seconds > plain_rate;
  return best != is_trial;
}

void LinkMeter::Record(const v1::Chunk& chunk, double seconds) {
  constexpr double kMemory = 0.97;
  const std::scoped_lock lock(mutex_);
  Rate& rate = rates_.at(chunk.raw_length() > 0 ? 1 : 0);
  rate.bytes = (rate.bytes * kMemory) + static_cast<double>(LengthOf(chunk));
  rate.seconds = (rate.seconds * kMemory) + seconds;
}

void ChunkSink::Add(const v1::Chunk& chunk, std::string_view sender, LinkMeter& meter,
                    int sharers) {
  if (LengthOf(chunk) > rest_.size()) {
    Fail(ErrorCode::kInvalid, "{} sent more bytes than were asked for", sender);
  }
  const std::span<std::byte> place = rest_.first(LengthOf(chunk));
  if (chunk.raw_length() > 0) {
    thread_local std::string frame;
    absl::CopyCordToString(chunk.data(), &frame);
    InContext(sender, [&] { DecompressFrame(std::as_bytes(std::span(frame)), place); });
  } else {
    std::byte* next = place.data();
    for (const std::string_view piece : chunk.data().Chunks()) {
      std::memcpy(next, piece.data(), piece.size());
      next += piece.size();
    }
  }
  if (Checksum(place) != chunk.checksum()) {
    Fail(ErrorCode::kCorrupt, "bytes from {} failed their checksum on arrival", sender);
  }
  rest_ = rest_.subspan(place.size());
  if (last_) meter.Record(chunk, SecondsSince(*last_) / sharers);
  last_ = Clock::now();
}

}  // namespace shardd
