#include "shardd/store/import.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "shardd/base/error.h"
#include "shardd/base/parallel.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/checkpoint/folder.h"
#include "shardd/format/blocks.h"
#include "shardd/format/names.h"

namespace shardd {
namespace {

constexpr size_t kThreads = 4;
constexpr uint64_t kPieceBytes = 64 * kBlockBytes;

// Reads a tensor in pieces of whole blocks, and calls `use(offset in the tensor, piece)`.
template <typename Use>
void ForEachPiece(const File& file, const Tensor& tensor, const Use& use) {
  thread_local std::vector<std::byte> buffer(kPieceBytes);
  for (uint64_t offset = 0; offset < tensor.size; offset += kPieceBytes) {
    const auto piece = std::span(buffer).first(std::min(kPieceBytes, tensor.size - offset));
    file.Read(tensor.offset + offset, piece);
    use(offset, piece);
  }
}

// Makes the store first, if need be.
Path TemporaryFolderOf(const Store& store) {
  store.Create();
  return store.temporary_folder();
}

// One import. The manifest's tensors start out in the source's files, and are moved into objects
// shard by shard.
class Importer {
 public:
  Importer(const Store& store, const Path& folder, const ImportOptions& options)
      : store_(store),
        options_(options),
        folder_(folder),
        checkpoint_(Checkpoint::Read(folder_)),
        manifest_(checkpoint_.manifest),
        checksum_offsets_(ChecksumOffsets(manifest_)),
        progress_("importing", BytesOf(manifest_.tensors), options.listener),
        checksums_(store.file_system(), TemporaryFolderOf(store)) {}

  // Writes one object for each shard that the store lacks.
  void CopyShards() {
    if (const std::optional<Digest> current = ContentUnderName()) {
      HashAll(current);
      ForEachShard([&](const Shard& shard) { ReuseOrCopy(shard); });
      return;
    }
    // Copying a shard straight after hashing it finds its bytes still in the page cache.
    ForEachShard([&](const Shard& shard) {
      Hash(shard);
      ReuseOrCopy(shard);
    });
  }

  // For files that the store itself fetched. If all is new, they become objects as they are.
  void AdoptFiles(const std::string& origin) {
    manifest_.origin = origin;
    HashAll(ContentUnderName());
    const auto is_known = [&](const Shard& shard) {
      return options_.find_shard(DigestOf(manifest_.TensorsOf(shard))).has_value();
    };
    if (std::ranges::any_of(manifest_.shards, is_known)) {
      ForEachShard([&](const Shard& shard) { ReuseOrCopy(shard); });
      return;
    }
    std::map<Digest, Hasher> layouts;
    for (const Tensor& tensor : manifest_.tensors) {
      layouts[tensor.object].Add(
          std::format("{} {}\n", tensor.offset, DigestOf({&tensor, 1}).Hex()));
    }
    std::map<Digest, Digest> objects;
    for (auto& [file, layout] : layouts) {
      objects[file] = layout.Finish();
      store_.AdoptObject(folder_.PathOf(checkpoint_.weight_files.at(file)), objects[file]);
    }
    for (Tensor& tensor : manifest_.tensors) tensor.object = objects.at(tensor.object);
    bytes_stored_ = BytesOf(manifest_.tensors);
  }

  ImportReport Publish() {
    for (const auto& [name, content] : checkpoint_.small_files) store_.PutSmallObject(content);
    manifest_.checksums = Digest::Of("checksums " + DigestOf(manifest_.tensors).Hex());
    store_.PublishObject(checksums_, manifest_.checksums);
    const Digest id = store_.PutManifest(manifest_);
    try {
      store_.PutName(options_.name, id, options_.replace);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kExists) throw;
      CheckSameContent(ContentUnderName());
      store_.PutName(options_.name, id, /*replace=*/true);  // It may now be in repaired objects.
    }
    return {.model = ModelSummary::Of(options_.name, id, manifest_),
            .bytes_stored = bytes_stored_,
            .bytes_deduplicated = BytesOf(manifest_.tensors) - bytes_stored_};
  }

 private:
  template <typename Work>
  void ForEachShard(const Work& work) {
    ForEachInParallel(manifest_.shards.size(), kThreads,
                      [&](size_t i) { work(manifest_.shards[i]); });
  }

  // The content that this import must have, because its name is taken and may not move.
  std::optional<Digest> ContentUnderName() const {
    if (options_.replace) return std::nullopt;
    try {
      return store_.Resolve(options_.name).transform([&](const Digest& id) {
        return store_.ReadManifest(id).ContentDigest();
      });
    } catch (const Error& error) {
      Fail(error.code(), "{}; pass --replace to take over the name {}", error.what(),
           options_.name);
    }
  }

  void CheckSameContent(const std::optional<Digest>& content) const {
    if (content && *content != manifest_.ContentDigest()) {
      Fail(ErrorCode::kExists, "{} already names another model: pass --replace, or another --name",
           options_.name);
    }
  }

  // Learns whether the import is refused before any object is written.
  void HashAll(const std::optional<Digest>& required_content) {
    ForEachShard([&](const Shard& shard) { Hash(shard); });
    CheckSameContent(required_content);
  }

  File OpenSource(const Tensor& tensor) const {
    return File::Open(folder_.PathOf(checkpoint_.FileOf(tensor)));
  }

  uint64_t ChecksumOffset(size_t tensor, uint64_t offset) const {
    return checksum_offsets_[tensor] + (offset / kBlockBytes * sizeof(uint64_t));
  }

  void Hash(const Shard& shard) {
    for (size_t i = shard.first; i < shard.first + shard.count; ++i) {
      Tensor& tensor = manifest_.tensors[i];
      const File file = OpenSource(tensor);
      Hasher hasher;
      ForEachPiece(file, tensor, [&](uint64_t offset, std::span<const std::byte> piece) {
        hasher.Add(piece);
        const std::vector<uint64_t> checksums = BlockChecksums(piece);
        checksums_.Write(ChecksumOffset(i, offset), std::as_bytes(std::span(checksums)));
        progress_.Add(piece.size());
      });
      folder_.CheckUnchanged(checkpoint_.FileOf(tensor), file);
      tensor.digest = hasher.Finish();
    }
  }

  bool MatchesChecksums(size_t tensor, uint64_t offset, std::span<const std::byte> piece) {
    progress_.Add(0);  // Lets the listener stop the import.
    std::vector<uint64_t> recorded(DivideUp(piece.size(), kBlockBytes));
    checksums_.file().Read(ChecksumOffset(tensor, offset),
                           std::as_writable_bytes(std::span(recorded)));
    return BlockChecksums(piece) == recorded;
  }

  bool IsIntact(const Shard& shard, std::span<const Tensor> stored) {
    bool intact = true;
    try {
      for (size_t i = 0; intact && i < shard.count; ++i) {
        ForEachPiece(File::Open(store_.PathOf(stored[i].object)), stored[i],
                     [&](uint64_t offset, std::span<const std::byte> piece) {
                       intact = intact && MatchesChecksums(shard.first + i, offset, piece);
                     });
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotFound && error.code() != ErrorCode::kCorrupt) throw;
      return false;
    }
    return intact;
  }

  void ReuseOrCopy(const Shard& shard) {
    const std::span<Tensor> tensors = manifest_.TensorsOf(shard);
    const Digest digest = DigestOf(tensors);
    std::vector<TensorEntry> entries(tensors.begin(), tensors.end());
    const std::string header = LayOutSafetensors(entries);
    std::vector<Tensor> placed(shard.count);
    for (size_t i = 0; i < shard.count; ++i) placed[i] = {entries[i], tensors[i].digest, digest};

    // An import that was cut short leaves objects that no manifest, and so no index, knows.
    if (const auto known = options_.find_shard(digest); known && IsIntact(shard, *known)) {
      placed = *known;
    } else if (!IsIntact(shard, placed) || BytesOf(placed) == 0) {
      Copy(shard, header, placed);
    }
    std::ranges::move(placed, tensors.begin());
  }

  void Copy(const Shard& shard, std::string_view header, std::span<const Tensor> placed) {
    PendingFile object(store_.file_system(), store_.temporary_folder());
    object.Write(0, header);
    for (size_t i = 0; i < shard.count; ++i) {
      const Tensor& tensor = manifest_.tensors[shard.first + i];
      const File file = OpenSource(tensor);
      ForEachPiece(file, tensor, [&](uint64_t offset, std::span<const std::byte> piece) {
        // Other models may come to rely on this object, so it must hold what its name says.
        if (!MatchesChecksums(shard.first + i, offset, piece)) {
          Fail(ErrorCode::kCorrupt, "{} changed while it was being imported", file.path().native());
        }
        object.Write(placed[i].offset + offset, piece);
      });
    }
    store_.PublishObject(object, placed.front().object);
    bytes_stored_ += BytesOf(placed);
  }

  const Store& store_;
  const ImportOptions& options_;
  Folder folder_;
  Checkpoint checkpoint_;
  Manifest& manifest_;
  std::vector<uint64_t> checksum_offsets_;
  ProgressCounter progress_;
  PendingFile checksums_;
  std::atomic<uint64_t> bytes_stored_ = 0;
};

}  // namespace

ImportReport ImportFolder(const Store& store, const Path& folder, const ImportOptions& options) {
  CheckModelName(options.name);
  Importer importer(store, folder, options);
  importer.CopyShards();
  return importer.Publish();
}

ImportReport ImportFromHub(const Store& store, const HubRepository& repository,
                           const ImportOptions& options) {
  CheckModelName(options.name);
  const TemporaryFolder download(store.file_system(), TemporaryFolderOf(store));
  repository.Download(store.file_system(), download.path(), options.listener);
  Importer importer(store, download.path(), options);
  importer.AdoptFiles(repository.Origin());
  return importer.Publish();
}

}  // namespace shardd
