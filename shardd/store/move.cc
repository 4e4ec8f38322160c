#include "shardd/store/move.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>

#include "shardd/base/parallel.h"
#include "shardd/store/file_name.h"
#include "shardd/store/move_record.h"
#include "shardd/store/staging.h"

namespace shardd {
namespace {

struct Gap {
  uint64_t offset;
  uint64_t size;
};

// The ranges of a file that no tensor covers. Tensors may overlap, as views of one storage do.
std::vector<Gap> GapsIn(const v1::MovedFile& file, const Manifest& manifest) {
  std::vector<std::pair<uint64_t, uint64_t>> covered = {{file.size(), file.size()}};
  for (const auto [tensor, offset] : std::views::zip(file.tensors(), file.offsets())) {
    covered.emplace_back(offset, offset + manifest.tensors.at(tensor).size);
  }
  std::ranges::sort(covered);
  std::vector<Gap> gaps;
  uint64_t reached = 0;
  for (const auto& [start, end] : covered) {
    if (start > reached) gaps.push_back({reached, start - reached});
    reached = std::max(reached, end);
  }
  return gaps;
}

// Gives the bytes of a file that are no tensor's, end to end, and returns their SHA-256.
Digest ReadRemainder(const File& source, const v1::MovedFile& file, const Manifest& manifest,
                     const PieceListener& listener) {
  Hasher hasher;
  uint64_t size = 0;
  for (const Gap& gap : GapsIn(file, manifest)) {
    ReadInPieces(source, gap.offset, gap.size, [&](uint64_t offset, auto piece) {
      hasher.Add(piece);
      listener(size + offset, piece);
    });
    size += gap.size;
  }
  return hasher.Finish();
}

void CopyAll(const File& from, const PendingFile& to) {
  ReadInPieces(from, 0, from.Version().size,
               [&](uint64_t offset, auto piece) { to.Write(offset, piece); });
}

// Why a file must stay, if it must.
std::string_view ReasonToKeep(const PlanInputs& in, const std::string& name) {
  if (is_symlink(in.folder.PathOf(name))) return "it is a symlink";
  return in.checkpoint.partly_used.contains(name) ? "it also holds other tensors" : "";
}

uint64_t BytesIn(const v1::Move& move) {
  uint64_t bytes = 0;
  for (const v1::MovedFile& file : move.files()) bytes += file.size();
  return bytes;
}

bool IsMissing(const Path& path) {
  return std::filesystem::symlink_status(path).type() == std::filesystem::file_type::not_found;
}

class Mover {
 public:
  Mover(const Store& store, const v1::Move& move, const Manifest& manifest, std::string step,
        const ProgressListener& listener)
      : store_(store),
        file_system_(store.file_system()),
        move_(move),
        folder_(move.folder()),
        manifest_(manifest),
        checksum_object_(store.OpenObject(manifest.checksums)),
        progress_(std::move(step), BytesIn(move), listener),
        io_(store, manifest, checksum_object_, [this](uint64_t) { progress_.Add(0); }) {}

  void Move(const v1::MovedFile& file, const Path& workspace) {
    const Path path = folder_ / file.name();
    if (IsMissing(path)) {
      progress_.Add(file.size());
      return;
    }
    const File source = File::Open(path);
    const FileVersion version = source.Version();
    if (version.size != file.size()) FailChanged(path);
    // An object that this host had cached as in place may be gone. By now it has looked afresh.
    const auto make_objects = [&] { MakeObjects(file, source, workspace); };
    if (!UnlessMissing(make_objects)) make_objects();
    if (!file.kept_because().empty()) {
      progress_.Add(file.size());
      return;
    }
    Rebuild(file, [&](uint64_t offset, auto piece) {
      if (!source.Holds(offset, piece)) FailChanged(path);
    });
    RecordMove(store_, move_);  // Someone may have undone it while this process was at work.
    if (File::Open(path).Version() != version || is_symlink(path)) FailChanged(path);
    file_system_.Remove(path);
  }

  bool PutBack(const v1::MovedFile& file) {
    const Path path = folder_ / file.name();
    const bool is_missing = IsMissing(path);
    if (!file.kept_because().empty() || !(is_missing || IsItsOwnObject(file))) return false;
    PendingFile rebuilt(file_system_, folder_);
    file_system_.Permit(rebuilt.file().path(), file.group(), file.mode());
    if (is_missing) {
      Rebuild(file, [&](uint64_t offset, auto piece) { rebuilt.Write(offset, piece); });
    } else {
      CopyAll(File::Open(path), rebuilt);  // Its owner must not be able to rewrite an object.
    }
    rebuilt.Publish(path);
    return is_missing;
  }

 private:
  [[noreturn]] static void FailChanged(const Path& path) {
    Fail(ErrorCode::kCorrupt,
         "{} has changed since its move began, and stays: pass --undo to put the other files back",
         path.native());
  }

  // Whether the file was linked into the store, and not yet deleted.
  bool IsItsOwnObject(const v1::MovedFile& file) const {
    std::error_code absent;
    return !file.whole().empty() &&
           equivalent(folder_ / file.name(), store_.PathOf(Digest::FromBytes(file.whole())),
                      absent);
  }

  void StageWhole(const v1::MovedFile& file, const File& source, const TensorList& tensors,
                  const Path& workspace, Staging& staging) const {
    const Digest name = Digest::FromBytes(file.whole());
    const Path staged = staging.PathOf(name);
    Adopt(store_, Adoption::kMove, source.path(), staged);
    if (StatusOf(staged).st_nlink > (IsItsOwnObject(file) ? 3U : 2U)) {
      // It has gained a link since the plan, through which the object could be rewritten.
      PendingFile copy(file_system_, workspace);
      store_.audience().AdmitToFile(file_system_, copy.file().path());
      CopyAll(source, copy);
      copy.Publish(staged);
    }
    try {
      const File object = file_system_.Open(staged);
      for (const uint32_t tensor : tensors) io_.Read(object, Object(), tensor, [](auto, auto) {});
    } catch (const Error& error) {
      file_system_.Discard(staged);
      if (error.code() == ErrorCode::kCorrupt) FailChanged(source.path());
      throw;
    }
    staging.Add(name);
  }

  void StageRemainder(const v1::MovedFile& file, const File& source, const Path& workspace,
                      Staging& staging) const {
    PendingFile remainder(file_system_, workspace);
    const Digest name = ReadRemainder(source, file, manifest_, [&](uint64_t offset, auto piece) {
      remainder.Write(offset, piece);
    });
    if (name.Bytes() != file.remainder()) FailChanged(source.path());
    staging.Add(name, remainder);
  }

  // An object that is there and intact stays. Only verified bytes ever replace one.
  void MakeObjects(const v1::MovedFile& file, const File& source, const Path& workspace) {
    std::map<Digest, TensorList> tensors_of;
    std::map<uint32_t, uint64_t> offset_of;
    for (const auto [tensor, offset] : std::views::zip(file.tensors(), file.offsets())) {
      tensors_of[manifest_.tensors.at(tensor).object].push_back(tensor);
      offset_of[tensor] = offset;
    }
    const auto holds = [&](const Path& path, const Digest& name) {
      return io_.IsIntact(path, manifest_.objects.at(name), tensors_of.at(name));
    };

    Staging staging(store_, workspace);
    if (file.kept_because().empty()) StageRemainder(file, source, workspace, staging);
    if (!file.whole().empty()) {
      StageWhole(file, source, tensors_of.at(Digest::FromBytes(file.whole())), workspace, staging);
    }
    std::mutex mutex;
    ForEachInParallel(file.copies_size(), ImportThreads(), [&](size_t i) {
      const v1::MovedFile::Copy& copy = file.copies(static_cast<int>(i));
      const Digest name = Digest::FromBytes(copy.object());
      if (!offset_of.contains(copy.tensors(0)))
        return;  // Its tensors are strided, so it was made first.
      if (std::error_code ignored;
          hard_link_count(store_.PathOf(name), ignored) == 1 && holds(store_.PathOf(name), name)) {
        return;
      }
      if (!holds(staging.PathOf(name), name)) {
        const auto read = [&](uint32_t tensor, const PieceListener& listener) {
          ReadInPieces(source, offset_of.at(tensor), manifest_.tensors[tensor].size, listener);
        };
        io_.Write(manifest_.objects.at(name), copy.tensors(), source.path(), read,
                  staging.PathOf(name));
      }
      const std::scoped_lock lock(mutex);
      staging.Add(name);
    });
    staging.Commit({std::from_range, tensors_of | std::views::keys});
  }

  // Gives every byte of a file, in any order, from what the store's disk holds.
  void Rebuild(const v1::MovedFile& file, const PieceListener& listener) {
    const File remainder = store_.OpenObject(Digest::FromBytes(file.remainder()));
    remainder.DropFromCache();
    Hasher hasher;
    uint64_t done = 0;
    for (const Gap& gap : GapsIn(file, manifest_)) {
      ReadInPieces(remainder, done, gap.size, [&](uint64_t offset, auto piece) {
        hasher.Add(piece);
        listener(gap.offset + offset, piece);
      });
      done += gap.size;
    }
    if (hasher.Finish().Bytes() != file.remainder()) {
      Fail(ErrorCode::kCorrupt, "{} does not match its SHA-256", remainder.path().native());
    }

    std::map<Digest, std::vector<int>> entries_in;
    for (int i = 0; i < file.tensors_size(); ++i) {
      entries_in[manifest_.tensors.at(file.tensors(i)).object].push_back(i);
    }
    const std::vector<std::pair<Digest, std::vector<int>>> objects(std::from_range, entries_in);
    ForEachInParallel(objects.size(), ImportThreads(), [&](size_t number) {
      const File object = store_.OpenObject(objects[number].first);
      object.DropFromCache();
      for (const int i : objects[number].second) {
        io_.Read(object, manifest_.objects.at(objects[number].first), file.tensors(i),
                 [&](uint64_t offset, auto piece) {
                   listener(file.offsets(i) + offset, piece);
                   progress_.Add(piece.size());
                 });
      }
    });
  }

  const Store& store_;
  FileSystem& file_system_;
  const v1::Move& move_;
  Path folder_;
  const Manifest& manifest_;
  File checksum_object_;
  ProgressCounter progress_;
  TensorIo io_;
};

}  // namespace

v1::Move DescribeMove(const PlanInputs& inputs, const ImportPlan& plan) {
  const Checkpoint& checkpoint = inputs.checkpoint;
  v1::Move move;
  move.set_folder(inputs.folder.Origin());
  for (const ImportPlan::File& planned : plan.files) {
    v1::MovedFile& file = *move.add_files();
    const struct stat status = StatusOf(inputs.folder.PathOf(planned.name));
    file.set_name(planned.name);
    file.set_size(inputs.folder.Size(planned.name));
    file.set_group(status.st_gid);
    file.set_mode(status.st_mode & ACCESSPERMS);
    for (const uint32_t tensor : planned.tensors) {
      if (!checkpoint.IsContiguous(checkpoint.manifest.tensors[tensor])) continue;
      file.add_tensors(tensor);
      file.add_offsets(checkpoint.manifest.tensors[tensor].offset);
    }
    if (planned.whole) file.set_whole(planned.whole->Bytes());
    for (const ImportPlan::Copy& copy : planned.copies) {
      v1::MovedFile::Copy& added = *file.add_copies();
      added.set_object(copy.name.Bytes());
      added.mutable_tensors()->Assign(copy.tensors.begin(), copy.tensors.end());
    }
    file.set_kept_because(ReasonToKeep(inputs, planned.name));
    if (file.kept_because().empty()) {
      const File source = File::Open(inputs.folder.PathOf(planned.name));
      file.set_remainder(ReadRemainder(source, file, plan.manifest, [](auto, auto) {}).Bytes());
      inputs.folder.CheckUnchanged(planned.name, source);
    }
  }
  return move;
}

void ReportFiles(const v1::Move& move, v1::ImportReport& report) {
  const Path folder = move.folder();
  for (const v1::MovedFile& file : move.files()) {
    const std::string path = folder / file.name();
    if (file.kept_because().empty()) {
      report.add_files_deleted(path);
    } else {
      report.add_files_kept(std::format("{}: {}", path, file.kept_because()));
    }
  }
}

void CarryOutMove(const Store& store, const v1::Move& move, const Manifest& manifest,
                  const Path& workspace, const ProgressListener& listener) {
  RecordMove(store, move);
  Mover mover(store, move, manifest, "moving", listener);
  for (const v1::MovedFile& file : move.files()) mover.Move(file, workspace);
  // A file that came back after a crash could be a link to an object of the named model.
  UnlessMissing([&] { store.file_system().SyncFolder(move.folder()); });
}

std::vector<std::string> UndoMove(const Store& store, const v1::Move& move,
                                  const ProgressListener& listener) {
  const Path folder = move.folder();
  for (const std::string& name : store.file_system().List(folder)) {
    if (IsPending(name)) store.file_system().Discard(folder / name);  // An undo was killed.
  }
  const Manifest manifest = store.ReadManifest(Digest::FromBytes(move.model()));
  Mover mover(store, move, manifest, "restoring", listener);
  std::vector<std::string> restored;
  std::string failures;
  for (const v1::MovedFile& file : move.files()) {
    try {
      if (mover.PutBack(file)) restored.push_back(folder / file.name());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotFound && error.code() != ErrorCode::kCorrupt) throw;
      failures += std::format("{} cannot be rebuilt ({}). ", file.name(), error.what());
    }
  }
  store.file_system().SyncFolder(folder);
  if (!failures.empty()) {
    Fail(ErrorCode::kCorrupt, "{}The other files are back in {}. To give up on the rest, delete {}",
         failures, move.folder(), MoveRecordOf(store, folder).native());
  }
  ForgetMove(store, move);
  return restored;
}

}  // namespace shardd
