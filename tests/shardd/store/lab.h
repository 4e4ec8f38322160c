#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "shardd/store/gc.h"
#include "shardd/store/import.h"
#include "tests/shardd/store/disk.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {

// The content of each file below a folder.
using Snapshot = std::map<Path, std::string>;
Snapshot SnapshotOf(const Path& folder);

// Empty if there is no such name.
Weights WeightsOf(const Store& store, const std::string& name);

// A store and its users' folders on one disk.
struct Lab {
  Lab();

  Path operator/(const Path& name) const { return folder.path() / name; }

  // A checkpoint in a new folder.
  Path Source(const Weights& weights, int files = 1) const;
  v1::ImportReport Import(const Path& source, const ImportOptions& options) const {
    return ImportFolder(store, source, options);
  }
  v1::ImportReport Add(const std::string& name, const Weights& weights, int files = 1) const {
    return Import(Source(weights, files), {.name = name});
  }
  v1::CollectReply Collect(Duration grace = {}) const {
    return CollectGarbage(store, grace, /*dry_run=*/false);
  }
  void Undo(const Path& source) const;

  Manifest ManifestOf(const std::string& name) const;
  // Whether the model reads as `weights`, and verify finds nothing wrong with it.
  testing::AssertionResult Holds(const std::string& name, const Weights& weights) const;
  // What verify finds, end to end.
  std::string ProblemsOf(const std::string& name) const;
  // The trash included.
  size_t CountObjects() const;

  TemporaryFolder folder;
  Disk disk{folder.path()};
  Store store{folder.path() / "store", disk};
  Names names{store};
};

// NOLINTNEXTLINE(misc-multiple-inheritance): other tests make many labs each.
struct LabTest : testing::Test, Lab {};

}  // namespace shardd
