#include "shardd/store/tensor_io.h"

#include "shardd/format/blocks.h"
#include "shardd/store/frames.h"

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
  Digest name = DigestOf(content);
  std::vector<TensorEntry> entries = EntriesOf(manifest, tensors);
  if (object.compressed) {
    name = Digest::Of("zstd " + name.Hex());
    LayOutFrameTables(entries);
  } else {
    object.size = LayOutSafetensors(entries).size() + BytesOf(content);
  }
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

void TensorIo::Read(const File& file, const Object& object, uint32_t tensor,
                    const PieceListener& listener) const {
  const Tensor& entry = manifest_.tensors[tensor];
  ReadFromObject(file, object, entry, [&](uint64_t at, std::span<const std::byte> piece) {
    if (checksums_.FindBadBlock(checksum_object_, tensor, at, piece)) {
      Fail(ErrorCode::kCorrupt, "tensor {} fails its checksum in {}", entry.name,
           file.path().native());
    }
    listener(at, piece);
    heartbeat_(piece.size());
  });
}

bool TensorIo::IsIntact(const Path& path, const Object& object,
                        std::span<const uint32_t> tensors) const {
  try {
    const File file = store_.file_system().Open(path);
    if (!HasItsSize(file, object)) return false;
    for (const uint32_t tensor : tensors) {
      Read(file, object, tensor, [](auto, auto) {});
    }
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable || error.code() == ErrorCode::kExhausted) throw;
    return false;
  }
}

uint64_t TensorIo::Write(const Object& object, std::span<const uint32_t> tensors, const Path& from,
                         const TensorSource& source, const Path& to) const {
  FileSystem& file_system = store_.file_system();
  PendingFile file(file_system, to.parent_path());
  audience_.AdmitToFile(file_system, file.file().path());
  std::vector<TensorEntry> entries = EntriesOf(manifest_, tensors);
  std::optional<FrameWriter> frames;
  if (object.compressed) {
    frames.emplace(entries, [&](uint64_t offset, auto bytes) { file.Write(offset, bytes); });
  } else {
    file.Write(0, LayOutSafetensors(entries));
  }
  for (const uint32_t tensor : tensors) {
    source(tensor, [&](uint64_t offset, std::span<const std::byte> piece) {
      // Other models may come to rely on this object, so it must hold what its name says.
      if (checksums_.FindBadBlock(checksum_object_, tensor, offset, piece)) {
        Fail(ErrorCode::kCorrupt, "{} changed while it was being imported", from.native());
      }
      if (frames) {
        frames->Add(piece);
      } else {
        file.Write(manifest_.tensors[tensor].offset + offset, piece);
      }
      heartbeat_(piece.size());
      // This also starts the writing, which leaves little for the sync.
      if (offset % kCachedBytes == 0 && piece.size() > kBlockBytes) file.file().DropFromCache();
    });
  }
  const uint64_t size = frames ? frames->Finish() : object.size;
  file.Finish();
  file_system.Rename(file.file().path(), to);
  return size;
}

uint64_t TensorIo::MeasureCompressed(std::span<const uint32_t> tensors,
                                     const TensorSource& source) const {
  FrameWriter frames(EntriesOf(manifest_, tensors), [](auto, auto) {});
  for (const uint32_t tensor : tensors) {
    source(tensor, [&](uint64_t, std::span<const std::byte> piece) {
      frames.Add(piece);
      heartbeat_(piece.size());
    });
  }
  return frames.Finish();
}

}  // namespace shardd
