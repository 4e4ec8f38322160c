#include "shardd/store/model.h"

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/checkpoint/folder.h"
#include "shardd/format/blocks.h"

namespace shardd {
namespace {

class StoredModel : public Model {
 public:
  StoredModel(const Store& store, const Digest& id)
      : store_(store),
        id_(id),
        manifest_(store.ReadManifest(id)),
        checksum_offsets_(ChecksumOffsets(manifest_)) {}

  const Digest& id() const override { return id_; }
  const Manifest& manifest() const override { return manifest_; }
  Path PathOf(const Tensor& tensor) const override { return store_.PathOf(tensor.object); }

  std::string ReadSmallFile(const SmallFile& file) const override {
    return InContext(file.name, [&] { return store_.ReadSmallObject(file.object); });
  }

  void Check(uint32_t tensor, uint64_t offset, std::span<const std::byte> bytes,
             const File& file) const override {
    const std::vector<uint64_t> actual = BlockChecksums(bytes);
    std::vector<uint64_t> recorded(actual.size());
    const Path checksums = store_.PathOf(manifest_.checksums);
    File::Open(checksums).Read(
        checksum_offsets_[tensor] + (offset / kBlockBytes * sizeof(uint64_t)),
        std::as_writable_bytes(std::span(recorded)));
    if (const auto bad = std::ranges::mismatch(actual, recorded).in1; bad != actual.end()) {
      Fail(ErrorCode::kCorrupt,
           "{} fails its checksum in the block at byte {}, as recorded in {}: import the model "
           "again to repair it",
           file.path().native(),
           manifest_.tensors[tensor].offset + offset + ((bad - actual.begin()) * kBlockBytes),
           checksums.native());
    }
  }

 private:
  const Store& store_;
  Digest id_;
  Manifest manifest_;
  std::vector<uint64_t> checksum_offsets_;
};

class FolderModel : public Model {
 public:
  explicit FolderModel(const Path& path) : folder_(path), checkpoint_(Checkpoint::Read(folder_)) {
    // Hashing the bytes would mean reading them all, so a tensor is known by where they are.
    for (Tensor& tensor : checkpoint_.manifest.tensors) {
      const FileVersion file = folder_.VersionOf(checkpoint_.FileOf(tensor));
      tensor.digest =
          Digest::Of(std::format("{} {} {} {} {} {}", file.device, file.inode, file.size,
                                 file.modified_ns, tensor.offset, tensor.size));
    }
    id_ = checkpoint_.manifest.ContentDigest();
  }

  const Digest& id() const override { return id_; }
  const Manifest& manifest() const override { return checkpoint_.manifest; }

  Path PathOf(const Tensor& tensor) const override {
    return folder_.PathOf(checkpoint_.FileOf(tensor));
  }

  std::string ReadSmallFile(const SmallFile& file) const override {
    return checkpoint_.small_files.at(file.name);
  }

  void Check(uint32_t tensor, uint64_t /*offset*/, std::span<const std::byte> /*bytes*/,
             const File& file) const override {
    folder_.CheckUnchanged(checkpoint_.FileOf(checkpoint_.manifest.tensors[tensor]), file);
  }

 private:
  Folder folder_;
  Checkpoint checkpoint_;
  Digest id_;
};

}  // namespace

std::shared_ptr<const Model> Model::InStore(const Store& store, const Digest& id) {
  return std::make_shared<StoredModel>(store, id);
}

std::shared_ptr<const Model> Model::InFolder(const Path& folder) {
  return std::make_shared<FolderModel>(folder);
}

}  // namespace shardd
