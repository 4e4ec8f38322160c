#include "shardd/store/gc.h"

#include <map>
#include <set>

#include "shardd/base/process_tag.h"
#include "shardd/store/file_name.h"
#include "shardd/store/hold.h"
#include "shardd/store/move_record.h"
#include "shardd/store/names.h"
#include "shardd/store/trash.h"
#include "shardd/store/workspace.h"

namespace shardd {
namespace {

// What deleting a file would free.
uint64_t BytesInFile(const Path& path) {
  std::error_code gone;
  if (!is_regular_file(symlink_status(path, gone)) || hard_link_count(path, gone) != 1) return 0;
  const uint64_t size = file_size(path, gone);
  return gone ? 0 : size;
}

uint64_t BytesIn(const Path& tree) {
  std::error_code gone;
  uint64_t bytes = BytesInFile(tree);
  for (std::filesystem::recursive_directory_iterator entry(tree, gone), end; !gone && entry != end;
       entry.increment(gone)) {
    bytes += BytesInFile(*entry);
  }
  return bytes;
}

class Collection {
 public:
  Collection(const Store& store, Duration grace, bool dry_run)
      : store_(store),
        names_(store),
        grace_(grace),
        dry_run_(dry_run),
        now_(store.Refresh(store.root() / Store::kTrash)) {}

  v1::CollectReply Run() {
    const std::vector<Digest> objects = ListObjects();
    Roots roots = LookAtRoots();
    std::vector<Trashed> trash;
    for (const Digest& object : objects) {
      if (roots.live.contains(object)) continue;
      const auto removed = roots.removed.find(object);
      const Duration since = removed == roots.removed.end() ? now_ : removed->second;
      // What can still be restored stays in place, where imports can reuse it.
      if (dry_run_ || (removed != roots.removed.end() && !IsDue(since))) {
        trash.push_back({.object = object, .since = since, .path = store_.PathOf(object)});
      } else {
        MoveToTrash(store_, object, since);
      }
    }
    for (const Trashed& entry : trash) Count(entry, dry_run_ && IsDue(entry.since));

    trash = ListTrash(store_);
    if (!dry_run_) roots = LookAtRoots();
    for (const Trashed& entry : trash) Judge(entry, roots);
    Tidy(roots);
    return std::move(report_);
  }

 private:
  struct Roots {
    std::set<Digest> live;
    // When the last removal of a model that has the object was.
    std::map<Digest, Duration> removed;
    std::vector<Path> expired;  // The files of holds and removals.
    std::vector<std::string> moves;
  };

  bool IsDue(Duration since) const { return grace_ == Duration() || since + grace_ <= now_; }

  std::vector<Digest> ListObjects() const {
    std::vector<Digest> objects;
    for (const Path& folder : store_.ObjectFolders()) {
      for (const std::string& name : store_.ListAfresh(folder)) {
        if (const std::optional<Digest> object = DigestIn(name)) objects.push_back(*object);
      }
    }
    return objects;
  }

  // The manifest itself, and all that it lists.
  const std::vector<Digest>& ObjectsOf(const Digest& model) {
    if (!objects_of_.contains(model)) {
      std::vector<Digest> objects = store_.ReadManifest(model).AllObjects();
      objects.push_back(model);
      objects_of_[model] = std::move(objects);
    }
    return objects_of_[model];
  }

  // An import passes from a hold to a move or a name, and a reader from a name to a hold. Reading
  // the holds both first and last sees each of them on one side or the other.
  Roots LookAtRoots() {
    constexpr int kMostLooks = 4;
    for (int looks = 1;; ++looks) {
      try {
        Roots roots;
        AddHolds(roots);
        AddMoves(roots);
        for (const std::string& name : names_.List()) AddName(name, roots);
        for (const Removal& removal : names_.Removals()) AddRemoval(removal, roots);
        AddHolds(roots);
        return roots;
      } catch (const Error& error) {
        // A model can be removed and collected between the reading of its name and its manifest.
        if (error.code() == ErrorCode::kNotFound && looks < kMostLooks) continue;
        Fail(error.code(), "gc has deleted nothing, since it cannot tell what is in use: {}",
             error.what());
      }
    }
  }

  void AddHolds(Roots& roots) {
    const Holds holds = Holds::Read(store_, now_);
    roots.expired.append_range(holds.expired);
    for (const Digest& model : holds.models) {
      // An import relies on no object until its manifest is in place.
      roots.live.insert(model);
      UnlessMissing([&] { roots.live.insert_range(ObjectsOf(model)); });
    }
  }

  void AddMoves(Roots& roots) {
    for (const v1::Move& move : ListMoves(store_)) {
      InContext("the move of " + move.folder(), [&] {
        roots.live.insert_range(ObjectsOf(Digest::FromBytes(move.model())));
        roots.live.insert_range(RemaindersOf(move));
      });
      roots.moves.push_back(move.folder());
    }
  }

  void AddName(const std::string& name, Roots& roots) {
    try {
      if (const auto model = names_.Find(name)) roots.live.insert_range(ObjectsOf(model->id));
    } catch (const Error& error) {
      // Removing a sound model is no cure for a failing disk.
      if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kExhausted) throw;
      Fail(error.code(), "{}: {}. Import it again with --replace, or remove it", name,
           error.what());
    }
  }

  void AddRemoval(const Removal& removal, Roots& roots) {
    if (IsDue(removal.time)) roots.expired.push_back(removal.path);
    try {
      for (const Digest& object : ObjectsOf(removal.model.id)) {
        roots.removed[object] = std::max(roots.removed[object], removal.time);
      }
    } catch (const Error& error) {
      // Removing a damaged model is how to get gc going again. Its objects then count as new
      // litter.
      if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kExhausted) throw;
    }
  }

  void Judge(const Trashed& entry, const Roots& roots) {
    if (roots.live.contains(entry.object)) {
      if (!dry_run_ && !TakeBack(store_, entry)) {
        // An import has written it again. Should that copy go to the trash too, it gets a name of
        // its own there, so two collections cannot delete one each.
        store_.file_system().SyncFolder(store_.PathOf(entry.object).parent_path());
        store_.file_system().Remove(entry.path);
      }
      return;
    }
    const auto removed = roots.removed.find(entry.object);
    const bool due =
        IsDue(entry.since) && (removed == roots.removed.end() || IsDue(removed->second));
    Count(entry, due);
    if (due && !dry_run_) store_.file_system().Remove(entry.path);
  }

  void Count(const Trashed& entry, bool deleted) {
    if (deleted) {
      report_.set_objects_deleted(report_.objects_deleted() + 1);
      report_.set_bytes_freed(report_.bytes_freed() + BytesIn(entry.path));
    } else {
      report_.set_objects_waiting(report_.objects_waiting() + 1);
      report_.set_bytes_waiting(report_.bytes_waiting() + BytesIn(entry.path));
    }
  }

  // Removes expired records, and what dead processes left half done.
  void Tidy(const Roots& roots) {
    report_.mutable_unfinished_moves()->Assign(roots.moves.begin(), roots.moves.end());
    std::vector<Path> litter;
    for (const Path& folder : store_.Folders()) {
      const bool is_temporary = folder.filename() == Store::kTemporary;
      for (const std::string& name : store_.file_system().List(folder)) {
        if ((is_temporary || IsPending(name)) && Workspace::IsLitter(folder / name, now_, grace_)) {
          litter.push_back(folder / name);
          report_.set_bytes_freed(report_.bytes_freed() + BytesIn(folder / name));
        }
      }
    }
    if (dry_run_) return;
    litter.append_range(roots.expired);
    for (const Path& path : litter) store_.file_system().Discard(path);
  }

  const Store& store_;
  Names names_;
  Duration grace_;
  bool dry_run_;
  Duration now_;
  std::map<Digest, std::vector<Digest>> objects_of_;
  v1::CollectReply report_;
};

}  // namespace

v1::CollectReply CollectGarbage(const Store& store, Duration grace, bool dry_run) {
  if (store.Id().empty()) return {};
  return Collection(store, grace, dry_run).Run();
}

}  // namespace shardd
