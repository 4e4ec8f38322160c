#include "shardd/cache/tensor_file.h"

#include <fcntl.h>

#include <charconv>
#include <cstring>

#include "shardd/store/file_name.h"

namespace shardd {
namespace {

uint64_t SealOffset(const Range& blocks) { return blocks.offset / kBlockBytes * sizeof(uint64_t); }

}  // namespace

TensorFile::TensorFile(const Path& folder, const Digest& digest, uint64_t size)
    : digest_(digest), size_(size), path_(folder / std::format("{}.{}", digest.Hex(), size)) {}

std::optional<TensorFile> TensorFile::Named(const Path& folder, const std::string& name) {
  const std::optional<Digest> digest = DigestIn(FieldOf(name, 0));
  const std::string_view digits = FieldOf(name, 1);
  uint64_t size = 0;
  std::from_chars(digits.begin(), digits.end(), size);
  if (!digest) return std::nullopt;
  TensorFile file(folder, *digest, size);
  return file.path() == folder / name ? std::optional(std::move(file)) : std::nullopt;
}

uint64_t TensorFile::seal_bytes() const {
  return RoundUp(DivideUp(size_, kBlockBytes) * sizeof(uint64_t), kPageBytes);
}

std::vector<bool> TensorFile::ReadPresence() const {
  const File file = File::Open(path_);
  if (file.Version().size != file_size())
    Fail(ErrorCode::kCorrupt, "{} has the wrong size", path_.native());
  std::vector<uint64_t> seals(DivideUp(size_, kBlockBytes));
  file.Read(0, std::as_writable_bytes(std::span(seals)));
  return {seals.begin(), seals.end()};
}

void TensorFile::Read(const Range& blocks, std::span<std::byte> pages,
                      const PageReader& read) const {
  const size_t count = read(File::OpenDirect(path_), seal_bytes() + blocks.offset,
                            pages.first(RoundUp(blocks.length, kPageBytes)));
  const std::vector<uint64_t> seals = Seals(blocks, pages.first(blocks.length));
  if (count < blocks.length ||
      !File::Open(path_).Holds(SealOffset(blocks), std::as_bytes(std::span(seals)))) {
    Fail(ErrorCode::kCorrupt, "{} fails its checksums", path_.native());
  }
}

void TensorFile::Write(FileSystem& file_system, const Range& blocks,
                       std::span<const std::byte> bytes) const {
  Descriptor descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!descriptor || ftruncate(descriptor.get(), static_cast<off_t>(file_size())) != 0) {
    FailSystem("create", path_.native());
  }
  const File file(std::move(descriptor), path_);
  const uint64_t offset = seal_bytes() + blocks.offset;
  file_system.Write(file, offset, bytes);
  // The bytes reach the disk before their seals, and leave no second copy in RAM.
  if (sync_file_range(
          file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(bytes.size()),
          SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) != 0) {
    FailSystem("write", path_.native());
  }
  file.DropFromCache(offset, RoundUp(bytes.size(), kPageBytes));
  const std::vector<uint64_t> seals = Seals(blocks, bytes);
  file_system.Write(file, SealOffset(blocks), std::as_bytes(std::span(seals)));
}

std::vector<uint64_t> TensorFile::Seals(const Range& blocks,
                                        std::span<const std::byte> bytes) const {
  uint64_t salt = 0;
  std::memcpy(&salt, digest_.value.data(), sizeof salt);
  salt += blocks.offset / kBlockBytes;
  std::vector<uint64_t> seals = BlockChecksums(bytes);
  for (uint64_t& seal : seals) seal = std::max<uint64_t>(seal ^ salt++, 1);
  return seals;
}

}  // namespace shardd
