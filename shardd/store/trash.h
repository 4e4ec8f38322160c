// Where gc puts an object before it deletes it. Readers look there too.
#pragma once

#include <vector>

#include "shardd/store/store.h"

namespace shardd {

struct Trashed {
  Digest object;
  // When it became garbage. It is in the file's name, since a rename keeps a file's times.
  Duration since;
  Path path;
};

// Newest first: of two copies of an object, the later may have repaired the earlier.
std::vector<Trashed> ListTrash(const Store& store);

// Both do nothing if another host was quicker.
void MoveToTrash(const Store& store, const Digest& object, Duration since);
// It never replaces a copy that is in place, and returns false if there is one.
bool TakeBack(const Store& store, const Trashed& entry);

}  // namespace shardd
