#include "shardd/store/importer.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "shardd/base/parallel.h"
#include "shardd/format/summary.h"
#include "shardd/store/hold.h"
#include "shardd/store/known_tensors.h"
#include "shardd/store/move.h"
#include "shardd/store/move_record.h"
#include "shardd/store/naming.h"
#include "shardd/store/room.h"
#include "shardd/store/staging.h"

namespace shardd {
namespace {

using Copy = ImportPlan::Copy;

// How each new object came to be. Tensors in any other object were deduplicated.
struct Arrivals {
  std::set<Digest> linked;
  std::set<Digest> copied;
  std::set<Digest> moved;
};

v1::ImportReport Report(const std::string& name, const Digest& id, const Manifest& manifest,
                        const Arrivals& arrivals) {
  v1::ImportReport report;
  *report.mutable_model() = Summarize(name, id, manifest);
  std::set<std::pair<Digest, uint64_t>> counted;
  for (const Tensor& tensor : manifest.tensors) {
    const bool is_twin = tensor.size >= KnownTensors::kSmall &&
                         !counted.emplace(tensor.object, tensor.offset).second;
    if (!is_twin && arrivals.linked.contains(tensor.object)) {
      report.set_bytes_linked(report.bytes_linked() + tensor.size);
    } else if (!is_twin && arrivals.copied.contains(tensor.object)) {
      report.set_bytes_copied(report.bytes_copied() + tensor.size);
    } else if (!is_twin && arrivals.moved.contains(tensor.object)) {
      report.set_bytes_moved(report.bytes_moved() + tensor.size);
    } else {
      report.set_bytes_deduplicated(report.bytes_deduplicated() + tensor.size);
    }
  }
  for (const auto& [object, entry] : manifest.objects) {
    if (arrivals.copied.contains(object) || arrivals.moved.contains(object)) {
      report.set_bytes_stored(report.bytes_stored() + entry.size);
    }
  }
  return report;
}

// A daemon's store may be closed to all, and its socket still open to a group.
bool IsOpenToOurGroups(const Path& file) {
  const User member{.groups = User::Self().groups};
  return member.May(S_IROTH, StatusOf(file)) && member.CanReach(canonical(file));
}

class Importer {
 public:
  Importer(const Store& store, const Folder& folder, const Checkpoint& checkpoint,
           const Path& workspace, const ImportOptions& options)
      : store_(store),
        options_(options),
        naming_(store, options),
        checksum_object_(store.file_system(), workspace),
        in_{.store = store,
            .folder = folder,
            .checkpoint = checkpoint,
            .mode = options.mode,
            .compress = options.compress,
            .name = options.name,
            .workspace = workspace,
            .checksum_object = checksum_object_,
            .listener = options.listener},
        staging_(store, workspace) {}

  // Returns nothing if gc has meanwhile deleted an object that it meant to reuse.
  std::optional<v1::ImportReport> Run() {
    ChooseAdoptions();
    in_.write_at_once = !options_.dry_run && !moves() && naming_.IsSureToSucceed() && IsSureToFit();
    CompletePlan(in_, plan_);
    const std::string manifest = plan_.manifest.Serialize();
    const Digest id = Digest::Of(manifest);
    naming_.Check(id, plan_.manifest);
    if (!in_.write_at_once) CheckRoom(in_, plan_);

    v1::ImportReport report = Report(options_.name, id, plan_.manifest, ListArrivals());
    v1::Move move;
    if (moves()) move = DescribeMove(in_, plan_);
    ReportFiles(move, report);
    if (options_.dry_run) return report;

    Staging manifest_alone(store_, in_.workspace);
    manifest_alone.AddContent(manifest);
    const std::vector<Digest> relied_on = StageObjects();
    for (const auto& [name, content] : in_.checkpoint.small_files) staging_.AddContent(content);
    staging_.Add(plan_.manifest.checksums, checksum_object_);

    // gc learns from the manifest which objects the hold keeps.
    const Hold hold(store_, id);
    const auto commit = [&] {
      manifest_alone.Commit();
      staging_.Commit(relied_on);
    };
    if (!UnlessMissing(commit)) return std::nullopt;
    if (moves()) {
      move.set_model(id.Bytes());
      FinishMove(store_, move, in_.workspace, options_);
    } else {
      naming_.Publish(id, plan_.manifest);
    }
    return report;
  }

 private:
  bool moves() const { return options_.mode == ImportMode::kMove; }

  void ChooseAdoptions() {
    const std::set names(std::from_range, in_.checkpoint.weight_files | std::views::values);
    const Audience audience = store_.audience();
    for (const std::string& name : names) {
      ImportPlan::File& file = plan_.files.emplace_back(name);
      const Path path = in_.folder.PathOf(name);
      if (path.parent_path() == in_.workspace) {
        if (!options_.compress) file.adoption = Adoption::kDownload;
        continue;
      }
      if (!options_.share && !audience.CanRead(path)) {
        Fail(ErrorCode::kDenied,
             "{} cannot read {}, but could read it in this store: pass --share to allow that",
             audience.Name(), path.native());
      }

      if (!options_.share && options_.is_served_to_others && !IsOpenToOurGroups(path)) {
        Fail(ErrorCode::kDenied,
             "not all users of this daemon can read {}: pass --share to let them", path.native());
      }
      if (options_.compress) continue;
      const auto choice = ChooseAdoption(store_, in_.workspace, path, options_.mode);
      if (choice) {
        file.adoption = *choice;
      } else if (options_.mode == ImportMode::kLink) {
        Fail(ErrorCode::kUnsupported, "cannot link {} into {} ({}): use --mode copy or move",
             path.native(), store_.root().native(), choice.error());
      }
    }
  }

  bool IsSureToFit() const {
    const Manifest& source = in_.checkpoint.manifest;
    // Frames that do not compress are a little longer than their bytes.
    const uint64_t bytes = BytesOf(source.tensors);
    const uint64_t most = bytes + (options_.compress ? bytes / kPageBytes : 0) +
                          RoomForRecords(in_.checkpoint) + (2 * kPageBytes * source.shards.size());
    return most <= store_.file_system().FreeSpace(in_.workspace);
  }

  Arrivals ListArrivals() const {
    Arrivals arrivals;
    for (const ImportPlan::File& file : plan_.files) {
      const bool is_moved =
          file.adoption == Adoption::kMove || file.adoption == Adoption::kDownload;
      if (file.whole) (is_moved ? arrivals.moved : arrivals.linked).insert(*file.whole);
      for (const Copy& copy : file.copies) {
        if (copy.state != Copy::State::kInStore) arrivals.copied.insert(copy.name);
      }
    }
    return arrivals;
  }

  // Returns the objects of weights that must be there once the staged ones are committed. A move
  // makes most of its own later, one file at a time, but not those of strided tensors: only the
  // whole checkpoint knows how to read them.
  std::vector<Digest> StageObjects() {
    std::set<Digest> needed(std::from_range, plan_.manifest.objects | std::views::keys);
    std::vector<Copy*> copies;
    uint64_t bytes = 0;
    for (ImportPlan::File& file : plan_.files) {
      if (file.whole && moves()) needed.erase(*file.whole);
      if (file.whole && file.adoption && !moves())
        StageWhole(file.name, *file.adoption, *file.whole);
      for (Copy& copy : file.copies) {
        if (moves() &&
            in_.checkpoint.IsContiguous(in_.checkpoint.manifest.tensors[copy.tensors[0]])) {
          needed.erase(copy.name);
        } else if (copy.state != Copy::State::kInStore) {
          copies.push_back(&copy);
          staging_.Add(copy.name);
          if (copy.state != Copy::State::kAbsent) continue;
          for (const uint32_t tensor : copy.tensors) bytes += plan_.manifest.tensors[tensor].size;
        }
      }
    }
    ProgressCounter progress("copying", bytes, options_.listener);
    const TensorIo io(store_, plan_.manifest, checksum_object_.file(),
                      [&](uint64_t done) { progress.Add(done); });
    ForEachInParallel(copies.size(), ImportThreads(),
                      [&](size_t i) { WriteCopy(in_, io, *copies[i]); });
    return {std::from_range, needed};
  }

  void StageWhole(const std::string& name, Adoption adoption, const Digest& object) {
    Adopt(store_, adoption, in_.folder.PathOf(name), staging_.PathOf(object));
    in_.folder.CheckUnchanged(name, File::Open(in_.folder.PathOf(name)));
    staging_.Add(object);
  }

  const Store& store_;
  const ImportOptions& options_;
  Naming naming_;
  PendingFile checksum_object_;
  PlanInputs in_;
  ImportPlan plan_;
  Staging staging_;
};

}  // namespace

v1::ImportReport ImportCheckpoint(const Store& store, const Folder& folder,
                                  const Checkpoint& checkpoint, const Path& workspace,
                                  const ImportOptions& options) {
  constexpr int kMostTries = 5;
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (auto report = Importer(store, folder, checkpoint, workspace, options).Run()) {
      report->mutable_warnings()->Assign(checkpoint.warnings.begin(), checkpoint.warnings.end());
      return *report;
    }
  }
  Fail(ErrorCode::kUnavailable,
       "objects keep vanishing from {}: try again, or run `shardctl doctor`",
       store.root().native());
}

v1::ImportReport FinishMove(const Store& store, const v1::Move& move, const Path& workspace,
                            const ImportOptions& options) {
  const Digest id = Digest::FromBytes(move.model());
  const Manifest manifest = store.ReadManifest(id);
  const Naming naming(store, options);
  naming.Check(id, manifest);

  Arrivals arrivals;
  for (const v1::MovedFile& file : move.files()) {
    if (!file.whole().empty()) arrivals.moved.insert(Digest::FromBytes(file.whole()));
    for (const auto& copy : file.copies()) arrivals.copied.insert(Digest::FromBytes(copy.object()));
  }
  v1::ImportReport report = Report(options.name, id, manifest, arrivals);
  ReportFiles(move, report);
  if (options.dry_run) return report;

  const Hold hold(store, id);  // An undo or a rival could remove the record.
  CarryOutMove(store, move, manifest, workspace, options.listener);
  store.Secure(manifest.AllObjects());
  naming.Publish(id, manifest);
  ForgetMove(store, move);
  return report;
}

}  // namespace shardd
