#include "shardd/store/tensor_io.h"

#include "shardd/format/blocks.h"

namespace shardd {
namespace {

std::vector<TensorEntry> EntriesOf(const Manifest& manifest, std::span<const uint32_t> tensors) {
  std::vector<TensorEntry> entries;
  for (const uint32_t tensor : tensors) entries.push_back(manifest.tensors[tensor]);
  return entries;
}

}  // namespace

Digest PlaceInNewObject(Manifest& manifest, std::span<const uint32_t> tensors, Object& object) {
  std::vector<Tensor> content;
  for (const uint32_t tensor : tensors) content.push_back(manifest.tensors[tensor]);
  const Digest name = DigestOf(content);
  std::vector<TensorEntry> entries = EntriesOf(manifest, tensors);
  object = {.size = LayOutSafetensors(entries).size() + BytesOf(content)};
  for (size_t i = 0; i < tensors.size(); ++i) {
    manifest.tensors[tensors[i]].object = name;
    manifest.tensors[tensors[i]].offset = entries[i].offset;
  }
  return name;
}

TensorIo::TensorIo(const Store& store, const Manifest& manifest, const File& checksum_object,
                   std::function<void(uint64_t)> heartbeat)
    : store_(store),
      audience_(store.audience()),
      manifest_(manifest),
      checksums_(manifest),
      checksum_object_(checksum_object),
      heartbeat_(std::move(heartbeat)) {}

void TensorIo::Read(const File& object, uint32_t tensor, uint64_t offset,
                    const PieceListener& listener) const {
  const Tensor& entry = manifest_.tensors[tensor];
  ReadInPieces(object, offset, entry.size, [&](uint64_t at, std::span<const std::byte> piece) {
    if (checksums_.FindBadBlock(checksum_object_, tensor, at, piece)) {
      Fail(ErrorCode::kCorrupt, "tensor {} fails its checksum in {}", entry.name,
           object.path().native());
    }
    listener(at, piece);
    heartbeat_(piece.size());
  });
}

bool TensorIo::IsIntact(const Path& object, uint64_t size,
                        std::span<const uint32_t> tensors) const {
  try {
    const File file = store_.file_system().Open(object);
    if (file.Version().size != size) return false;
    for (const uint32_t tensor : tensors) {
      Read(file, tensor, manifest_.tensors[tensor].offset, [](auto, auto) {});
    }
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable || error.code() == ErrorCode::kExhausted) throw;
    return false;
  }
}

void TensorIo::Write(std::span<const uint32_t> tensors, const Path& from,
                     const TensorSource& source, const Path& to) const {
  FileSystem& file_system = store_.file_system();
  PendingFile object(file_system, to.parent_path());
  audience_.AdmitToFile(file_system, object.file().path());
  std::vector<TensorEntry> entries = EntriesOf(manifest_, tensors);
  object.Write(0, LayOutSafetensors(entries));
  for (const uint32_t tensor : tensors) {
    source(tensor, [&](uint64_t offset, std::span<const std::byte> piece) {
      // Other models may come to rely on this object, so it must hold what its name says.
      if (checksums_.FindBadBlock(checksum_object_, tensor, offset, piece)) {
        Fail(ErrorCode::kCorrupt, "{} changed while it was being imported", from.native());
      }
      object.Write(manifest_.tensors[tensor].offset + offset, piece);
      heartbeat_(piece.size());
      // This also starts the writing, which leaves little for the sync.
      if (offset % kCachedBytes == 0 && piece.size() > kBlockBytes) object.file().DropFromCache();
    });
  }
  object.Finish();
  file_system.Rename(object.file().path(), to);
}

}  // namespace shardd
