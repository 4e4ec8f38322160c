#include "shardd/format/byte_planes.h"

#define ZSTD_STATIC_LINKING_ONLY  // For the number of one parameter.
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "shardd/base/checksum.h"
#include "shardd/base/error.h"
#include "shardd/format/dtype.h"

namespace shardd {
namespace {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

constexpr size_t kWidest = 8;
constexpr size_t kWidthAt = sizeof(uint64_t);
constexpr size_t kMaskAt = kWidthAt + 1;
static_assert(kMaskAt + 1 == kFrameOverhead);

using Planes = std::array<const std::byte*, kWidest>;

bool IsWidth(size_t width) { return std::has_single_bit(width) && width <= kWidest; }

// The compiler vectorises the loops of Split and Join, given -O3.
template <typename Element>
void Split(const std::byte* __restrict raw, size_t count, std::byte* __restrict planes) {
  for (size_t i = 0; i < count; ++i) {
    Element element = 0;
    std::memcpy(&element, raw + i * sizeof element, sizeof element);
    element = std::rotl(element, 1);
    for (size_t plane = 0; plane < sizeof element; ++plane) {
      planes[plane * count + i] = static_cast<std::byte>(element >> (8 * plane));
    }
  }
}

template <typename Element>
void Join(Planes planes, size_t count, std::byte* __restrict raw) {
  for (size_t i = 0; i < count; ++i) {
    Element element = 0;
    for (size_t plane = 0; plane < sizeof element; ++plane) {
      element |= std::to_integer<Element>(planes[plane][i]) << (8 * plane);
    }
    element = std::rotr(element, 1);
    std::memcpy(raw + i * sizeof element, &element, sizeof element);
  }
}

std::byte* ThreadBuffer(size_t size) {
  thread_local std::vector<std::byte> buffer;
  if (buffer.size() < size) buffer.resize(size);
  return buffer.data();
}

// Returns the planes, end to end.
const std::byte* SplitPlanes(Bytes raw, size_t width) {
  if (width == 1) return raw.data();
  std::byte* planes = ThreadBuffer(raw.size());
  if (width == 2) Split<uint16_t>(raw.data(), raw.size() / width, planes);
  if (width == 4) Split<uint32_t>(raw.data(), raw.size() / width, planes);
  if (width == 8) Split<uint64_t>(raw.data(), raw.size() / width, planes);
  return planes;
}

void JoinPlanes(const Planes& planes, size_t width, std::span<std::byte> raw) {
  if (width == 1 && planes[0] != raw.data()) std::copy_n(planes[0], raw.size(), raw.data());
  if (width == 2) Join<uint16_t>(planes, raw.size() / width, raw.data());
  if (width == 4) Join<uint32_t>(planes, raw.size() / width, raw.data());
  if (width == 8) Join<uint64_t>(planes, raw.size() / width, raw.data());
}

// Two bytes of noise are equal one time in 256. Where a sample's are not equal a quarter more often
// than that, a code could save 4% at most.
bool LooksLikeNoise(Bytes plane) {
  constexpr size_t kRuns = 32;
  constexpr size_t kRunBytes = 32;
  constexpr size_t kSample = kRuns * kRunBytes;
  if (plane.size() < kSample) return false;
  std::array<uint16_t, 256> seen{};
  size_t equal_pairs = 0;
  for (size_t run = 0; run < kRuns; ++run) {
    for (const std::byte byte : plane.subspan(run * (plane.size() / kRuns), kRunBytes)) {
      equal_pairs += seen[std::to_integer<size_t>(byte)]++;
    }
  }
  return equal_pairs < kSample * (kSample - 1) / 2 / seen.size() * 5 / 4;
}

// Weights hold few repeats, and chance matches cost both time and size. So the search for them is
// turned down as far as it goes, which leaves zstd's Huffman coder.
ZSTD_CCtx* NewCompressor() {
  ZSTD_CCtx* context = ZSTD_createCCtx();
  if (context == nullptr) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_minCLevel());
  ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
  ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, ZSTD_MINMATCH_MAX);
  ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
  return context;
}

// Appends a plane as a zstd frame, if that is shorter than the plane.
bool TryToCompress(Bytes plane, std::string& out) {
  if (LooksLikeNoise(plane)) return false;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(NewCompressor(),
                                                                                  ZSTD_freeCCtx);
  const size_t start = out.size();
  out.resize_and_overwrite(start + plane.size(), [&](char* data, size_t /*size*/) {
    const size_t size =
        ZSTD_compress2(context.get(), data + start, plane.size(), plane.data(), plane.size());
    return ZSTD_isError(size) == 0 && size < plane.size() ? start + size : start;
  });
  return out.size() > start;
}

void Append(Bytes bytes, std::string& out) {
  out.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Check(bool holds, std::string_view otherwise) {
  if (!holds) Fail(ErrorCode::kCorrupt, "a compressed frame {}", otherwise);
}

Bytes Take(Bytes& rest, size_t size) {
  Check(size <= rest.size(), "holds too few bytes");
  const Bytes taken = rest.first(size);
  rest = rest.subspan(size);
  return taken;
}

void TakeCompressed(Bytes& rest, std::span<std::byte> plane) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  const size_t size = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
  Check(ZSTD_isError(size) == 0, "has a plane that is not zstd");
  const Bytes coded = Take(rest, size);
  Check(ZSTD_decompressDCtx(context.get(), plane.data(), plane.size(), coded.data(),
                            coded.size()) == plane.size(),
        "has a plane that does not decode to the expected length");
}

}  // namespace

void CompressFrame(Bytes raw, size_t element_bytes, std::string& out) {
  if (!IsWidth(element_bytes)) {
    Fail(ErrorCode::kUsage, "an element has 1, 2, 4 or 8 bytes, not {}", element_bytes);
  }
  const size_t start = out.size();
  const size_t count = raw.size() / element_bytes;
  const std::byte* planes = SplitPlanes(raw, element_bytes);
  out.reserve(start + kFrameOverhead + raw.size());
  out.append(kFrameOverhead, '\0');
  unsigned mask = 0;
  for (size_t index = 0; index < element_bytes; ++index) {
    const Bytes plane(planes + index * count, count);
    if (TryToCompress(plane, out)) {
      mask |= 1U << index;
    } else {
      Append(plane, out);
    }
  }
  Append(raw.subspan(count * element_bytes), out);
  out[start + kWidthAt] = static_cast<char>(element_bytes);
  out[start + kMaskAt] = static_cast<char>(mask);
  const uint64_t checksum = Checksum(std::as_bytes(std::span(out)).subspan(start + kWidthAt));
  std::memcpy(&out[start], &checksum, sizeof checksum);
}

void DecompressFrame(Bytes frame, std::span<std::byte> raw) {
  Bytes rest = frame;
  const Bytes header = Take(rest, kFrameOverhead);
  uint64_t checksum = 0;
  std::memcpy(&checksum, header.data(), sizeof checksum);
  Check(checksum == Checksum(frame.subspan(kWidthAt)), "fails its checksum");
  const auto width = std::to_integer<size_t>(header[kWidthAt]);
  const auto mask = std::to_integer<unsigned>(header[kMaskAt]);
  Check(IsWidth(width) && mask >> width == 0, "has an unknown header");

  const size_t count = raw.size() / width;
  std::byte* decoded = width == 1 ? raw.data() : ThreadBuffer(raw.size());
  Planes planes{};
  for (size_t index = 0; index < width; ++index) {
    if ((mask >> index & 1) == 0) {
      planes[index] = Take(rest, count).data();
    } else {
      TakeCompressed(rest, {decoded, count});
      planes[index] = decoded;
      decoded += count;
    }
  }
  const Bytes tail = Take(rest, raw.size() % width);
  Check(rest.empty(), "holds too many bytes");
  JoinPlanes(planes, width, raw);
  std::ranges::copy(tail, raw.last(tail.size()).begin());
}

size_t ElementBytes(std::string_view dtype) {
  constexpr std::array<int64_t, 1> kEight = {8};  // Eight of anything end on a byte.
  return std::max<size_t>(1, TensorBytes(dtype, kEight) / 8);
}

}  // namespace shardd
