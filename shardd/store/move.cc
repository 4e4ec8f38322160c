#include "shardd/store/move.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "shardd/base/parallel.h"
#include "shardd/store/move_record.h"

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

Digest StageRemainder(const PlanInputs& in, const v1::MovedFile& file, Staging& staging) {
  const File source = File::Open(in.folder.PathOf(file.name()));
  PendingFile remainder(in.store.file_system(), in.workspace);
  Hasher hasher;
  uint64_t size = 0;
  for (const Gap& gap : GapsIn(file, in.checkpoint.manifest)) {
    ReadInPieces(source, gap.offset, gap.size, [&](uint64_t offset, auto piece) {
      hasher.Add(piece);
      remainder.Write(size + offset, piece);
    });
    size += gap.size;
  }
  in.folder.CheckUnchanged(file.name(), source);
  const Digest name = hasher.Finish();
  staging.Add(name, remainder);
  return name;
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
    MakeObjects(file, source, workspace);
    if (!file.kept_because().empty()) {
      progress_.Add(file.size());
      return;
    }
    const bool same = version.size == file.size();
    Rebuild(file, [&](uint64_t offset, auto piece) {
      if (!same || !source.Holds(offset, piece)) FailChanged(path);
    });
    if (File::Open(path).Version() != version || is_symlink(path)) FailChanged(path);
    file_system_.Remove(path);
  }

  bool PutBack(const v1::MovedFile& file) {
    const Path path = folder_ / file.name();
    if (!file.kept_because().empty() || !IsMissing(path)) return false;
    PendingFile rebuilt(file_system_, folder_);
    file_system_.Permit(rebuilt.file().path(), file.group(), file.mode());
    Rebuild(file, [&](uint64_t offset, auto piece) { rebuilt.Write(offset, piece); });
    rebuilt.Publish(path);
    return true;
  }

 private:
  [[noreturn]] static void FailChanged(const Path& path) {
    Fail(ErrorCode::kCorrupt,
         "{} has changed since its move began, and stays: pass --undo to put the other files back",
         path.native());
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
      return io_.IsIntact(path, manifest_.objects.at(name).size, tensors_of.at(name));
    };

    Staging staging(store_, workspace);
    if (!file.whole().empty()) {
      const Digest name = Digest::FromBytes(file.whole());
      Adopt(store_, Adoption::kMove, source.path(), staging.PathOf(name));
      if (!holds(staging.PathOf(name), name)) {
        file_system_.Discard(staging.PathOf(name));
        FailChanged(source.path());
      }
      staging.Add(name);
    }
    std::mutex mutex;
    ForEachInParallel(file.copies_size(), ImportThreads(), [&](size_t i) {
      const v1::MovedFile::Copy& copy = file.copies(static_cast<int>(i));
      const Digest name = Digest::FromBytes(copy.object());
      if (!tensors_of.contains(name)) return;  // Its tensors are strided, so it was made first.
      if (std::error_code ignored;
          hard_link_count(store_.PathOf(name), ignored) == 1 && holds(store_.PathOf(name), name)) {
        return;
      }
      if (!holds(staging.PathOf(name), name)) {
        const auto read = [&](uint32_t tensor, const PieceListener& listener) {
          ReadInPieces(source, offset_of.at(tensor), manifest_.tensors[tensor].size, listener);
        };
        io_.Write(copy.tensors(), source.path(), read, staging.PathOf(name));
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
        io_.Read(object, file.tensors(i), manifest_.tensors[file.tensors(i)].offset,
                 [&](uint64_t offset, auto piece) {
                   listener(file.offsets(i) + offset, piece);
                   progress_.Add(piece.size());
                 });
      }
    });
  }

  const Store& store_;
  FileSystem& file_system_;
  Path folder_;
  const Manifest& manifest_;
  File checksum_object_;
  ProgressCounter progress_;
  TensorIo io_;
};

}  // namespace

v1::Move DescribeMove(const PlanInputs& inputs, const ImportPlan& plan, Staging* staging) {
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
    if (staging != nullptr && file.kept_because().empty()) {
      file.set_remainder(StageRemainder(inputs, file, *staging).Bytes());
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
  Mover mover(store, move, manifest, "moving", listener);
  for (const v1::MovedFile& file : move.files()) mover.Move(file, workspace);
}

void CloseMove(const Store& store, const v1::Move& move) {
  FileSystem& file_system = store.file_system();
  // Were only some of the deletions to survive a crash, they would leave a part of a checkpoint.
  UnlessMissing([&] { file_system.SyncFolder(move.folder()); });
  file_system.Remove(MoveRecordOf(store, move.folder()));
}

std::vector<std::string> UndoMove(const Store& store, const v1::Move& move,
                                  const ProgressListener& listener) {
  const Manifest manifest = store.ReadManifest(Digest::FromBytes(move.model()));
  Mover mover(store, move, manifest, "restoring", listener);
  std::vector<std::string> restored;
  for (const v1::MovedFile& file : move.files()) {
    if (mover.PutBack(file)) restored.push_back(Path(move.folder()) / file.name());
  }
  store.file_system().SyncFolder(move.folder());
  store.file_system().Remove(MoveRecordOf(store, move.folder()));
  return restored;
}

}  // namespace shardd
