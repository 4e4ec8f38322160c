#include "tests/shardd/store/lab.h"

#include "shardd/store/verify.h"

namespace shardd {
namespace {

// Some tests make thousands of small stores.
Path QuickFolder() {
  return canonical(Path(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : testing::TempDir()));
}

}  // namespace

Snapshot SnapshotOf(const Path& folder) {
  Snapshot files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry] = ReadFile(entry);
  }
  return files;
}

Weights WeightsOf(const Store& store, const std::string& name) {
  const std::optional<Named> model = Names(store).Find(name);
  return model ? ReadWeights(*Model::InStore(store, model->id)) : Weights();
}

Lab::Lab() : folder(FileSystem::Real(), QuickFolder()) {}

Path Lab::Source(const Weights& weights, int files) const {
  return WriteCheckpoint(*this / RandomName(), weights, files);
}

void Lab::Undo(const Path& source) const {
  UndoImport(store, source, [](const Progress&) {});
}

Manifest Lab::ManifestOf(const std::string& name) const {
  return store.ReadManifest(names.Get(name).id);
}

testing::AssertionResult Lab::Holds(const std::string& name, const Weights& weights) const {
  if (const std::string problems = ProblemsOf(name); !problems.empty()) {
    return testing::AssertionFailure() << problems;
  }
  return testing::AssertionResult(WeightsOf(store, name) == weights) << name << " has other bytes";
}

std::string Lab::ProblemsOf(const std::string& name) const {
  const v1::VerifyReport report = Verify(store, {name}, [](const Progress&) {});
  std::string problems;
  for (const v1::VerifyReport::Model& model : report.models()) {
    for (const std::string& problem : model.problems()) problems += problem + "\n";
  }
  return problems;
}

size_t Lab::CountObjects() const {
  const auto count = [&](std::string_view name) {
    return std::ranges::count_if(SnapshotOf(store.root() / name), [](const auto& file) {
      return !file.first.filename().native().starts_with('.');
    });
  };
  return count(Store::kObjects) + count(Store::kTrash);
}

}  // namespace shardd
