#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "shardd/base/file_system.h"
#include "shardd/format/protocol.h"
#include "shardd/store/model.h"

namespace shardd {

// The disk tier's copy of a tensor, or of some of its blocks: a sparse file named DIGEST.SIZE. It
// starts with a seal for each block, and has the bytes from the next page on. A seal is the block's
// checksum mixed with the tensor's digest and the block's number, and is zero where a block is
// absent. So the file says what it holds, and can be checked with the store out of reach.
class TensorFile {
 public:
  TensorFile(const Path& folder, const Digest& digest, uint64_t size);
  // Nothing if the name is not one of these.
  static std::optional<TensorFile> Named(const Path& folder, const std::string& name);

  const Path& path() const { return path_; }
  const Digest& digest() const { return digest_; }
  uint64_t size() const { return size_; }
  uint64_t seal_bytes() const;
  // On disk, when every block is there.
  uint64_t file_size() const { return seal_bytes() + RoundUp(size_, kPageBytes); }

  std::vector<bool> ReadPresence() const;
  // Both take whole blocks. Read puts them at the start of `pages`, and fails unless they are
  // sound.
  void Read(const Range& blocks, std::span<std::byte> pages, const PageReader& read) const;
  void Write(FileSystem& file_system, const Range& blocks, std::span<const std::byte> bytes) const;

 private:
  std::vector<uint64_t> Seals(const Range& blocks, std::span<const std::byte> bytes) const;

  Digest digest_;
  uint64_t size_;
  Path path_;
};

}  // namespace shardd
