#include "shardd/store/adoption.h"

#include "shardd/checkpoint/hub_cache.h"

namespace shardd {
namespace {

using Choice = std::expected<Adoption, std::string>;

// A full disk is no reason to take another way.
template <typename Work>
Choice Try(Adoption adoption, const Work& work) {
  try {
    work();
    return adoption;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kExhausted) throw;
    const std::string_view message = error.what();
    return std::unexpected(std::string(message.substr(message.rfind(": ") + 2)));
  }
}

Choice TryReflink(FileSystem& file_system, const Path& scratch, const Path& file) {
  const PendingFile clone(file_system, scratch);
  return Try(Adoption::kReflink, [&] { file_system.Clone(File::Open(file), clone.file()); });
}

Choice TryHardLink(const Store& store, const Path& scratch, const Path& file, Adoption adoption) {
  if (const Audience audience = store.audience(); !audience.CanReadLinkTo(file)) {
    return std::unexpected(audience.Name() + " cannot read it, and a link shares its mode");
  }
  const Path link = PendingPath(scratch);
  // link(2) would link a symlink itself.
  Choice choice = Try(adoption, [&] { store.file_system().Link(canonical(file), link); });
  std::error_code ignored;
  // Counting now also shows up the file systems that always report one link.
  if (choice && adoption == Adoption::kMove && hard_link_count(link, ignored) != 2) {
    choice = std::unexpected("it has another link");
  }
  store.file_system().Discard(link);
  return choice;
}

}  // namespace

Choice ChooseAdoption(const Store& store, const Path& scratch, const Path& file, ImportMode mode) {
  if (mode == ImportMode::kCopy) return std::unexpected("a copy was asked for");
  if (mode == ImportMode::kMove) {
    if (is_symlink(file)) return std::unexpected("it is a symlink");
    return TryHardLink(store, scratch, file, Adoption::kMove);
  }
  Choice reflink = TryReflink(store.file_system(), scratch, file);
  if (reflink) return reflink;
  if (IsHubBlob(file)) return TryHardLink(store, scratch, file, Adoption::kHubBlob);
  return mode == ImportMode::kLink ? TryHardLink(store, scratch, file, Adoption::kPlainLink)
                                   : reflink;
}

void Adopt(const Store& store, Adoption adoption, const Path& file, const Path& to) {
  FileSystem& file_system = store.file_system();
  file_system.Discard(to);
  if (adoption == Adoption::kReflink) {
    PendingFile clone(file_system, to.parent_path());
    file_system.Clone(File::Open(file), clone.file());
    clone.Finish();
    file_system.Rename(clone.file().path(), to);
  } else {
    file_system.Link(canonical(file), to);
    file_system.Sync(file_system.Open(to));  // Its writer may never have.
  }
  if (adoption == Adoption::kReflink || adoption == Adoption::kDownload) {
    store.audience().AdmitToFile(file_system, to);
  }
}

}  // namespace shardd
