#include "shardd/store/doctor.h"

#include <fcntl.h>

#include <array>

#include "shardd/store/frames.h"
#include "shardd/store/move_record.h"
#include "shardd/store/names.h"

namespace shardd {
namespace {

using Verdict = Finding::Verdict;

struct Outcome {
  std::string detail;
  Verdict verdict = Verdict::kOk;
};

Outcome CheckAudience(const Store& store) {
  const struct stat root = StatusOf(store.root());
  const Audience audience = store.audience();
  if (audience.is_shared() && !User{.groups = {root.st_gid}}.CanReach(canonical(store.root()))) {
    return {std::format("{} may not be able to enter the folders above it", audience.Name()),
            Verdict::kWarning};
  }
  return {audience.Name() + " can read it"};
}

Outcome CheckFolders(const Store& store) {
  const struct stat root = StatusOf(store.root());
  for (const Path& folder : store.Folders()) {
    const struct stat status = StatusOf(folder);
    const mode_t lacking = root.st_mode & ~status.st_mode & (S_IRWXG | S_IRWXO);
    if (lacking != 0 || (status.st_mode & S_ISVTX) != 0 ||
        (status.st_gid != root.st_gid && (root.st_mode & S_IRWXG) != 0)) {
      Fail(ErrorCode::kDenied,
           "{} differs from the store in mode or group: run `shardctl init --group`",
           folder.native());
    }
  }
  return {"all have the store's group and mode"};
}

Outcome CheckWriting(const Store& store) {
  FileSystem& file_system = store.file_system();
  if (access((store.root() / Store::kTemporary).c_str(), W_OK) != 0) {
    return {
        "it is read-only for you here: you cannot import, and only gc's grace period protects "
        "your jobs",
        Verdict::kWarning};
  }
  for (const Path& folder : store.Folders()) const PendingFile probe(file_system, folder);
  const TemporaryFolder scratch(file_system, store.root() / Store::kTemporary);
  const Path file = scratch.path() / "file";
  const auto put = [&](bool replace) {
    store.PutFile(file, std::string(kPageBytes, 'x'), replace);
  };
  InContext("it needs hard links", [&] { put(/*replace=*/false); });
  InContext("it needs renames that replace a file", [&] { put(/*replace=*/true); });
  if (!store.audience().CanReadLinkTo(file)) {
    Fail(ErrorCode::kDenied, "{} cannot read the files that you write", store.audience().Name());
  }
  try {
    put(/*replace=*/false);
  } catch (const Error&) {
    return {"writes, syncs, hard links and renames work"};
  }
  Fail(ErrorCode::kUnsupported, "a hard link replaced a file, so two imports could take one name");
}

Outcome CheckClock(const Store& store) {
  const Duration skew = abs(store.Refresh(store.root() / Store::kTemporary) - WallTime());
  return {std::format("this host's is within {} of the store's",
                      FormatDuration(skew + std::chrono::seconds(1))),
          skew < std::chrono::minutes(5) ? Verdict::kOk : Verdict::kWarning};
}

Outcome CheckSpace(const Store& store) {
  const uint64_t room = store.file_system().FreeSpace(store.root());
  return {FormatSize(room) + " free, quotas aside", room < kGiB ? Verdict::kWarning : Verdict::kOk};
}

Outcome CheckModels(const Store& store) {
  const Audience audience = store.audience();
  const std::vector<std::string> names = Names(store).List();
  for (const std::string& name : names) {
    InContext(name, [&] {
      const Manifest manifest = store.ReadManifest(Names(store).Get(name).id);
      for (const Digest& object : manifest.AllObjects()) {
        const File file = store.OpenObject(object);
        const auto weights = manifest.objects.find(object);
        if (weights != manifest.objects.end() && !HasItsSize(file, weights->second)) {
          Fail(ErrorCode::kCorrupt, "{} has the wrong size: import the model again",
               file.path().native());
        }
        if (!audience.CanReadLinkTo(file.path())) {
          Fail(ErrorCode::kDenied, "{} cannot read {}", audience.Name(), file.path().native());
        }
      }
    });
  }
  return {std::format("{}, with every object there and readable", names.size())};
}

Outcome CheckMoves(const Store& store) {
  std::string folders;
  for (const v1::Move& move : ListMoves(store)) folders += " " + move.folder();
  if (folders.empty()) return {"none is unfinished"};
  return {"unfinished, so import with --mode move or --undo:" + folders, Verdict::kWarning};
}

constexpr auto kChecks = std::to_array<std::pair<const char*, Outcome (*)(const Store&)>>({
    {"audience", CheckAudience},
    {"folders", CheckFolders},
    {"writing", CheckWriting},
    {"clock", CheckClock},
    {"space", CheckSpace},
    {"models", CheckModels},
    {"moves", CheckMoves},
});

}  // namespace

std::vector<Finding> Examine(const Store& store) {
  if (store.Id().empty()) {
    return {{"store", Verdict::kFailed,
             store.root().native() + " is not a store: mount it, or run `shardctl init`"}};
  }
  std::vector<Finding> findings = {{"store", Verdict::kOk, store.root()}};
  for (const auto& [name, check] : kChecks) {
    try {
      Outcome outcome = check(store);
      findings.push_back({name, outcome.verdict, std::move(outcome.detail)});
    } catch (const Error& error) {
      findings.push_back({name, Verdict::kFailed, error.what()});
    }
  }
  return findings;
}

}  // namespace shardd
