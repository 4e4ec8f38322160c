#include "shardd/store/frames.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "shardd/base/mapping.h"
#include "shardd/format/blocks.h"
#include "shardd/format/byte_planes.h"

namespace shardd {
namespace {

static_assert(kFrameBytes % kBlockBytes == 0);

// Another version of zstd may repair an object with other bytes, so it states its own size.
struct Header {
  std::array<char, 8> magic = {'s', 'h', 'a', 'r', 'd', 'z', 's', 't'};
  uint64_t size = 0;
};

constexpr uint64_t kFramesInARead = 16;
constexpr uint64_t kLargestFrame = kFrameBytes + kFrameOverhead;

// The bytes last until this thread's next call.
std::span<const std::byte> Fetch(const File& file, uint64_t offset, uint64_t length,
                                 const PageReader& read) {
  thread_local const Mapping buffer =
      Mapping::Anonymous(RoundUp(kFramesInARead * kLargestFrame, kPageBytes) + kPageBytes);
  const uint64_t lead = offset % kPageBytes;
  const std::span<std::byte> pages = buffer.bytes().first(RoundUp(lead + length, kPageBytes));
  if (read(file, offset - lead, pages) < lead + length) {
    Fail(ErrorCode::kCorrupt, "it is truncated: it ends before byte {}", offset + length);
  }
  return pages.subspan(lead, length);
}

// Where each of `count` frames starts, and where the last ends.
std::vector<uint64_t> FetchTable(const File& file, const TensorEntry& tensor, uint64_t first,
                                 uint64_t count, const PageReader& read) {
  constexpr uint64_t kLargestOffset = uint64_t{1} << 60;
  std::vector<uint64_t> table(count + 1);
  const uint64_t length = table.size() * sizeof(uint64_t);
  std::memcpy(table.data(),
              Fetch(file, tensor.offset + (first * sizeof(uint64_t)), length, read).data(), length);
  for (uint64_t i = 0; i < count; ++i) {
    if (table[i] > kLargestOffset || table[i + 1] - table[i] > kLargestFrame) {
      Fail(ErrorCode::kCorrupt, "its table of frames at byte {} is damaged", tensor.offset);
    }
  }
  return table;
}

void Decode(const File& file, const TensorEntry& tensor, uint64_t offset, std::span<std::byte> into,
            const PageReader& read) {
  while (!into.empty()) {
    const uint64_t first = offset / kFrameBytes;
    const uint64_t count =
        std::min(DivideUp(offset + into.size(), kFrameBytes) - first, kFramesInARead);
    const std::vector<uint64_t> table = FetchTable(file, tensor, first, count, read);
    const auto frames = Fetch(file, table.front(), table.back() - table.front(), read);
    for (uint64_t i = 0; i < count; ++i) {
      const auto frame = frames.subspan(table[i] - table.front(), table[i + 1] - table[i]);
      const uint64_t start = (first + i) * kFrameBytes;
      const uint64_t size = std::min(kFrameBytes, tensor.size - start);
      const uint64_t wanted = std::min(start + size - offset, into.size());
      if (wanted == size) {
        DecompressFrame(frame, into.first(size));
      } else {
        thread_local std::vector<std::byte> whole(kFrameBytes);
        DecompressFrame(frame, std::span(whole).first(size));
        std::memcpy(into.data(), &whole[offset - start], wanted);
      }
      offset += wanted;
      into = into.subspan(wanted);
    }
  }
}

}  // namespace

uint64_t LayOutFrameTables(std::span<TensorEntry> tensors) {
  uint64_t end = sizeof(Header);
  for (TensorEntry& tensor : tensors) {
    tensor.offset = end;
    end += (DivideUp(tensor.size, kFrameBytes) + 1) * sizeof(uint64_t);
  }
  return end;
}

FrameWriter::FrameWriter(std::vector<TensorEntry> tensors, Sink sink)
    : tensors_(std::move(tensors)), sink_(std::move(sink)), end_(LayOutFrameTables(tensors_)) {
  EndFinishedTensors();
}

void FrameWriter::Add(std::span<const std::byte> piece) {
  while (!piece.empty()) {
    const TensorEntry& tensor = tensors_.at(tensor_);
    const uint64_t size = std::min(kFrameBytes, tensor.size - done_);
    std::span<const std::byte> raw = piece.first(std::min(size - waiting_.size(), piece.size()));
    piece = piece.subspan(raw.size());
    if (raw.size() < size) {
      waiting_.append_range(raw);
      if (waiting_.size() < size) return;
      raw = waiting_;
    }
    frame_.clear();
    CompressFrame(raw, ElementBytes(tensor.dtype), frame_);
    sink_(end_, std::as_bytes(std::span(frame_)));
    tables_.push_back(end_);
    end_ += frame_.size();
    done_ += size;
    waiting_.clear();
    EndFinishedTensors();
  }
}

uint64_t FrameWriter::Finish() {
  const Header header{.size = end_};
  sink_(0, std::as_bytes(std::span(&header, 1)));
  sink_(sizeof header, std::as_bytes(std::span(tables_)));
  return end_;
}

void FrameWriter::EndFinishedTensors() {
  for (; tensor_ < tensors_.size() && done_ == tensors_[tensor_].size; ++tensor_) {
    tables_.push_back(end_);
    done_ = 0;
  }
}

void ReadFrames(const File& file, const TensorEntry& tensor, uint64_t offset,
                std::span<std::byte> into, const PageReader& read) {
  try {
    Decode(file, tensor, offset, into, read);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCorrupt) throw;
    Fail(error.code(), "{} cannot be decoded ({}): import the model again to repair it",
         file.path().native(), error.what());
  }
}

void ReadFromObject(const File& file, const Object& object, const TensorEntry& tensor,
                    const PieceListener& listener) {
  if (!object.compressed) {
    ReadInPieces(file, tensor.offset, tensor.size, listener);
    return;
  }
  thread_local std::vector<std::byte> buffer(2 * kFrameBytes);
  for (uint64_t done = 0; done < tensor.size; done += buffer.size()) {
    const auto piece = std::span(buffer).first(std::min(buffer.size(), tensor.size - done));
    ReadFrames(file, tensor, done, piece, &File::ReadUpTo);
    listener(done, piece);
  }
}

bool HasItsSize(const File& file, const Object& object) {
  const Header header{.size = file.Version().size};
  return object.compressed ? file.Holds(0, std::as_bytes(std::span(&header, 1)))
                           : header.size == object.size;
}

}  // namespace shardd
