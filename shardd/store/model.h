#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "shardd/base/file.h"
#include "shardd/format/manifest.h"
#include "shardd/store/store.h"

namespace shardd {

// A model whose bytes can be read and checked. Immutable, so thread-safe.
class Model {
 public:
  // `store` must outlive the model.
  static std::shared_ptr<const Model> InStore(const Store& store, const Digest& id);
  // Read in place, with nothing copied. There are no checksums to check it against, so a read
  // fails if its file has changed since now.
  static std::shared_ptr<const Model> InFolder(const Path& folder);

  virtual ~Model() = default;

  virtual const Digest& id() const = 0;
  virtual const Manifest& manifest() const = 0;

  virtual std::string ReadSmallFile(const SmallFile& file) const = 0;
  virtual Path PathOf(const Tensor& tensor) const = 0;
  // Fails unless `bytes`, just read from `file`, are whole blocks of the tensor from `offset` on.
  virtual void Check(uint32_t tensor, uint64_t offset, std::span<const std::byte> bytes,
                     const File& file) const = 0;
};

}  // namespace shardd
