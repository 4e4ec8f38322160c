// Deletes what no name and no hold keeps. It is safe beside imports, readers and other collections
// on any host, with no lock, because of two rules:
//
// - It deletes a file only from the trash, and only after a look at the roots that began when the
//   file was already there.
// - Whoever makes a new root first writes a hold, and then sees each of its objects in place.
//
// So either that look finds the hold, or the object was taken back before it could be deleted.
#pragma once

#include "proto/store.pb.h"
#include "shardd/store/store.h"

namespace shardd {

inline constexpr std::chrono::days kDefaultGrace(7);

// Garbage is kept for `grace` from when its model was removed, or else from when gc first saw it.
v1::CollectReply CollectGarbage(const Store& store, Duration grace, bool dry_run);

}  // namespace shardd
