#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shardd/store/extent.h"
#include "shardd/store/store.h"

namespace shardd {

// Reads whole pages. Returns the number of bytes, which is short only at the end of the file.
using PageReader = std::function<size_t(const File&, uint64_t offset, std::span<std::byte> into)>;

// A model whose bytes can be read and checked. Immutable, so thread-safe.
class Model {
 public:
  // `store` must outlive the model.
  static std::shared_ptr<const Model> InStore(const Store& store, const Digest& id);
  static std::shared_ptr<const Model> InStore(const Store& store, const Digest& id,
                                              Manifest manifest);
  // Read in place, with nothing copied. There are no checksums to check it against, so a read
  // fails if its file has changed since now.
  static std::shared_ptr<const Model> InFolder(const Path& folder);

  virtual ~Model() = default;

  virtual const Digest& id() const = 0;
  virtual const Manifest& manifest() const = 0;

  virtual std::string ReadSmallFile(const SmallFile& file) const = 0;
  // Reads an extent's blocks into `pages`, which are as long as its pages, and checks them.
  // Returns where in `pages` they are.
  virtual std::span<const std::byte> Read(const Extent& extent, std::span<std::byte> pages,
                                          const PageReader& read) const = 0;
  // The recorded checksum of each of these whole blocks.
  virtual std::vector<uint64_t> ReadChecksums(const Range& blocks) const = 0;
};

// What an error about a tensor's bytes starts with. It names the user's file behind a hard link.
std::string DescribeTensor(const Manifest& manifest, const Tensor& tensor);

}  // namespace shardd
