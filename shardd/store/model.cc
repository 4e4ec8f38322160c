#include "shardd/store/model.h"

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/checkpoint/folder.h"
#include "shardd/store/checksums.h"
#include "shardd/store/frames.h"

namespace shardd {
namespace {

std::span<const std::byte> ReadExtent(const File& file, const Extent& extent,
                                      std::span<std::byte> pages, const PageReader& read) {
  const uint64_t needed = extent.lead + extent.blocks.length;
  if (read(file, extent.file_offset, pages) < needed) {
    Fail(ErrorCode::kCorrupt, "{} is truncated: it ends before byte {}", file.path().native(),
         extent.file_offset + needed);
  }
  return pages.subspan(extent.lead, extent.blocks.length);
}

class StoredModel : public Model {
 public:
  StoredModel(const Store& store, const Digest& id, Manifest manifest)
      : store_(store), id_(id), manifest_(std::move(manifest)), checksums_(manifest_) {}

  const Digest& id() const override { return id_; }
  const Manifest& manifest() const override { return manifest_; }

  std::string ReadSmallFile(const SmallFile& file) const override {
    return InContext(file.name, [&] { return store_.ReadSmallObject(file.object); });
  }

  std::span<const std::byte> Read(const Extent& extent, std::span<std::byte> pages,
                                  const PageReader& read) const override {
    try {
      return ReadOnce(extent, pages, read);
    } catch (const Error& error) {
      // On NFS an open file goes stale if another host puts an equal or a repaired one in its
      // place.
      if (error.code() != ErrorCode::kIo) throw;
      return ReadOnce(extent, pages, read);
    }
  }

  std::vector<uint64_t> ReadChecksums(const Range& blocks) const override {
    return checksums_.Read(store_.OpenObject(manifest_.checksums), blocks.tensor, blocks.offset,
                           blocks.length);
  }

 private:
  std::span<const std::byte> ReadOnce(const Extent& extent, std::span<std::byte> pages,
                                      const PageReader& read) const {
    const Range& blocks = extent.blocks;
    const Tensor& tensor = manifest_.tensors[blocks.tensor];
    // Opened for each read: a model can have more objects than a process has descriptors.
    const File file = store_.OpenObject(tensor.object, /*direct=*/true);
    const std::span<std::byte> bytes = pages.subspan(extent.lead, blocks.length);
    const bool is_compressed = manifest_.objects.at(tensor.object).compressed;
    if (is_compressed) {
      ReadFrames(file, tensor, blocks.offset, bytes, read);
    } else {
      ReadExtent(file, extent, pages, read);
    }
    const File checksums = store_.OpenObject(manifest_.checksums);
    if (const auto bad = checksums_.FindBadBlock(checksums, blocks.tensor, blocks.offset, bytes)) {
      Fail(ErrorCode::kCorrupt,
           "{} fails its checksum in the block at byte {}{}, as recorded in {}: import the model "
           "again to repair it",
           file.path().native(), (is_compressed ? 0 : tensor.offset) + *bad,
           is_compressed ? " of the decoded tensor" : "", checksums.path().native());
    }
    return bytes;
  }

  const Store& store_;
  Digest id_;
  Manifest manifest_;
  Checksums checksums_;
};

class FolderModel : public Model {
 public:
  explicit FolderModel(const Path& path)
      : folder_(path), checkpoint_(Checkpoint::Read(folder_, nullptr)) {
    // Hashing the bytes would mean reading them all, so a tensor is known by where they are.
    for (Tensor& tensor : checkpoint_.manifest.tensors) {
      if (!checkpoint_.IsContiguous(tensor)) {
        Fail(ErrorCode::kUnsupported,
             "{} cannot be read in place, since tensor {} is strided: import it with shardctl",
             path.native(), tensor.name);
      }
      const FileVersion file = folder_.VersionOf(checkpoint_.FileOf(tensor));
      tensor.digest =
          Digest::Of(std::format("{} {} {} {} {} {}", file.device, file.inode, file.size,
                                 file.modified_ns, tensor.offset, tensor.size));
    }
    id_ = checkpoint_.manifest.ContentDigest();
  }

  const Digest& id() const override { return id_; }
  const Manifest& manifest() const override { return checkpoint_.manifest; }

  std::string ReadSmallFile(const SmallFile& file) const override {
    return checkpoint_.small_files.at(file.name);
  }

  std::span<const std::byte> Read(const Extent& extent, std::span<std::byte> pages,
                                  const PageReader& read) const override {
    const std::string& name = checkpoint_.FileOf(manifest().tensors[extent.blocks.tensor]);
    const File file = File::OpenDirect(folder_.PathOf(name));
    const std::span<const std::byte> bytes = ReadExtent(file, extent, pages, read);
    folder_.CheckUnchanged(name, file);
    return bytes;
  }

  std::vector<uint64_t> ReadChecksums(const Range& /*blocks*/) const override {
    Fail(ErrorCode::kUnsupported, "a folder has no checksums");
  }

 private:
  Folder folder_;
  Checkpoint checkpoint_;
  Digest id_;
};

}  // namespace

std::string DescribeTensor(const Manifest& manifest, const Tensor& tensor) {
  const auto object = manifest.objects.find(tensor.object);
  if (object == manifest.objects.end() || object->second.link == Object::Link::kNone) {
    return "tensor " + tensor.name;
  }
  return std::format("tensor {}, in a hard link to {}, which may have been overwritten",
                     tensor.name, object->second.linked_from);
}

std::shared_ptr<const Model> Model::InStore(const Store& store, const Digest& id) {
  return InStore(store, id, store.ReadManifest(id));
}

std::shared_ptr<const Model> Model::InStore(const Store& store, const Digest& id,
                                            Manifest manifest) {
  return std::make_shared<StoredModel>(store, id, std::move(manifest));
}

std::shared_ptr<const Model> Model::InFolder(const Path& folder) {
  return std::make_shared<FolderModel>(folder);
}

}  // namespace shardd
