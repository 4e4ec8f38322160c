#include "shardd/checkpoint/zip.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "shardd/base/error.h"
#include "shardd/base/size.h"
#include "shardd/checkpoint/byte_reader.h"

namespace shardd {
namespace {

constexpr uint64_t kLargestDirectory = 64 * kMiB;
constexpr uint64_t kEndBytes = 22;
constexpr uint64_t kLocatorBytes = 20;
constexpr uint64_t kEnd64Bytes = 56;
constexpr uint64_t kLocalHeaderBytes = 30;
// In a 32-bit field, this says that the number is in the entry's zip64 field.
constexpr uint64_t kElsewhere = 0xffffffff;

[[noreturn]] void FailDamaged(std::string_view part) {
  Fail(ErrorCode::kCorrupt, "it is a zip archive with a damaged {}", part);
}

bool Fits(const ZipEntry& range, uint64_t size) {
  return range.offset <= size && range.size <= size - range.offset;
}

ZipEntry FindDirectory(uint64_t file_size, const RangeReader& read) {
  constexpr uint64_t kLongestComment = 0xffff;
  const uint64_t length = std::min(file_size, kLocatorBytes + kEndBytes + kLongestComment);
  const std::string bytes = read(file_size - length, length);
  const std::string_view tail = bytes;
  const size_t at =
      length < kEndBytes ? std::string::npos : tail.rfind("PK\5\6", length - kEndBytes);
  if (at == std::string::npos) {
    Fail(ErrorCode::kCorrupt, "it is truncated: its zip directory is missing");
  }
  if (at < kLocatorBytes || !tail.substr(at - kLocatorBytes).starts_with("PK\6\7")) {
    ByteReader end(tail.substr(at + 12), "its zip directory");
    const uint64_t size = end.Number(4);
    return {.offset = end.Number(4), .size = size};
  }
  const uint64_t offset = ByteReader(tail.substr(at - 12), "its zip directory").Number(8);
  if (!Fits({offset, kEnd64Bytes}, file_size)) FailDamaged("directory");
  const std::string record = read(offset, kEnd64Bytes);
  if (!record.starts_with("PK\6\6")) FailDamaged("directory");
  ByteReader end(std::string_view(record).substr(40), "its zip directory");
  const uint64_t size = end.Number(8);
  return {.offset = end.Number(8), .size = size};
}

std::string_view Zip64Field(std::string_view extra) {
  for (ByteReader fields(extra, "its zip directory"); fields.left() >= 4;) {
    const uint64_t id = fields.Number(2);
    const std::string_view content = fields.Take(fields.Number(2));
    if (id == 1) return content;
  }
  return {};
}

// The offset of the entry is that of its local header.
void AddEntry(ByteReader& directory, ZipEntries& entries) {
  if (directory.Take(4) != "PK\1\2") FailDamaged("directory");
  directory.Take(4);  // Versions.
  const bool is_encrypted = (directory.Number(2) & 1) != 0;
  const bool is_compressed = directory.Number(2) != 0;
  directory.Take(8);  // The time and the CRC.
  uint64_t stored_size = directory.Number(4);
  uint64_t size = directory.Number(4);
  const uint64_t name_bytes = directory.Number(2);
  const uint64_t extra_bytes = directory.Number(2);
  const uint64_t comment_bytes = directory.Number(2);
  directory.Take(8);  // The disk and the attributes.
  uint64_t offset = directory.Number(4);
  const std::string_view name = directory.Take(name_bytes);
  ByteReader large(Zip64Field(directory.Take(extra_bytes)), "its zip directory");
  directory.Take(comment_bytes);
  for (uint64_t* number : {&size, &stored_size, &offset}) {
    if (*number == kElsewhere) *number = large.Number(8);
  }
  if (is_compressed || is_encrypted) {
    Fail(ErrorCode::kUnsupported,
         "its entry {:?} is {}, which torch.save never does: load it and save it again", name,
         is_encrypted ? "encrypted" : "compressed");
  }
  if (size != stored_size) FailDamaged("directory");
  if (!entries.emplace(name, ZipEntry{offset, size}).second) {
    Fail(ErrorCode::kInvalid, "it has the entry {:?} twice", name);
  }
}

// Only an entry's local header says how much padding comes before its content. Headers that lie
// close together are fetched at once, since a read may be a request to a server.
void SkipLocalHeaders(ZipEntries& entries, uint64_t end, const RangeReader& read) {
  constexpr uint64_t kWidestGap = 64 * kKiB;
  constexpr uint64_t kLargestRead = 4 * kMiB;
  std::vector<ZipEntry*> order;
  for (ZipEntry& entry : entries | std::views::values) {
    if (!Fits({entry.offset, kLocalHeaderBytes}, end)) FailDamaged("directory");
    order.push_back(&entry);
  }
  std::ranges::sort(order, {}, &ZipEntry::offset);
  for (size_t next = 0; next < order.size();) {
    const uint64_t start = order[next]->offset;
    size_t last = next;
    while (last + 1 < order.size() && order[last + 1]->offset - order[last]->offset <= kWidestGap &&
           order[last + 1]->offset - start <= kLargestRead) {
      ++last;
    }
    const std::string bytes = read(start, order[last]->offset + kLocalHeaderBytes - start);
    for (; next <= last; ++next) {
      ZipEntry& entry = *order[next];
      ByteReader header(std::string_view(bytes).substr(entry.offset - start), "an entry");
      if (!header.Take(kLocalHeaderBytes - 4).starts_with("PK\3\4")) FailDamaged("entry");
      const uint64_t name_bytes = header.Number(2);
      entry.offset += kLocalHeaderBytes + name_bytes + header.Number(2);
      if (!Fits(entry, next + 1 < order.size() ? order[next + 1]->offset : end)) {
        FailDamaged("entry");
      }
    }
  }
}

}  // namespace

ZipEntries ReadZipEntries(uint64_t file_size, const RangeReader& read) {
  const ZipEntry place = FindDirectory(file_size, read);
  if (!Fits(place, file_size)) FailDamaged("directory");
  if (place.size > kLargestDirectory) {
    Fail(ErrorCode::kExhausted, "its zip directory is over {}", FormatSize(kLargestDirectory));
  }
  const std::string bytes = read(place.offset, place.size);
  ZipEntries entries;
  for (ByteReader directory(bytes, "its zip directory"); directory.left() > 0;) {
    AddEntry(directory, entries);
  }
  SkipLocalHeaders(entries, place.offset, read);
  return entries;
}

}  // namespace shardd
