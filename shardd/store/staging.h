#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "shardd/store/store.h"

namespace shardd {

// The objects that wait in an import's workspace, each under its name, until a hold covers them.
class Staging {
 public:
  Staging(const Store& store, Path workspace) : store_(store), workspace_(std::move(workspace)) {}

  Path PathOf(const Digest& object) const { return workspace_ / object.Hex(); }

  // For a durable file that is at PathOf(object).
  void Add(const Digest& object) { waiting_.insert(object); }
  // Both leave it out if the store has the same bytes, which a reader may have open.
  void Add(const Digest& object, PendingFile& file);
  Digest AddContent(std::string_view content);

  // Puts the objects in place, and with them secures `relied_on`. A hold must cover them all.
  void Commit(std::vector<Digest> relied_on = {});

 private:
  bool IsStored(const Digest& object, const File& file) const;

  const Store& store_;
  Path workspace_;
  std::set<Digest> waiting_;
  std::vector<Digest> stored_;
};

}  // namespace shardd
