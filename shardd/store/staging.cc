#include "shardd/store/staging.h"

#include <utility>

#include "shardd/checkpoint/checkpoint.h"

namespace shardd {

void Staging::Add(const Digest& object, PendingFile& file) {
  if (IsStored(object, file.file())) {
    stored_.push_back(object);
    return;
  }
  store_.audience().AdmitToFile(store_.file_system(), file.file().path());
  file.Finish();
  store_.file_system().Rename(file.file().path(), PathOf(object));
  Add(object);
}

Digest Staging::AddContent(std::string_view content) {
  const Digest object = Digest::Of(content);
  PendingFile file(store_.file_system(), workspace_);
  file.Write(0, content);
  Add(object, file);
  return object;
}

void Staging::Commit(std::vector<Digest> relied_on) {
  for (const Digest& object : waiting_) {
    store_.file_system().Rename(PathOf(object), store_.PathOf(object));
    // Renaming one link of a file over another leaves both.
    store_.file_system().Discard(PathOf(object));
  }
  relied_on.append_range(std::exchange(waiting_, {}));
  relied_on.append_range(std::exchange(stored_, {}));
  store_.Secure(relied_on);
}

bool Staging::IsStored(const Digest& object, const File& file) const {
  try {
    const File stored = store_.file_system().Open(store_.PathOf(object));
    bool same = stored.Version().size == file.Version().size;
    ReadInPieces(stored, 0, same ? file.Version().size : 0,
                 [&](uint64_t offset, auto piece) { same = same && file.Holds(offset, piece); });
    return same;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace shardd
