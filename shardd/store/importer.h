// The steps of an import, once its files are at hand and it has a workspace.
#pragma once

#include "proto/move.pb.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/store/import.h"

namespace shardd {

// Files of `folder` that lie in `workspace` are downloads.
v1::ImportReport ImportCheckpoint(const Store& store, const Folder& folder,
                                  const Checkpoint& checkpoint, const Path& workspace,
                                  const ImportOptions& options);

v1::ImportReport FinishMove(const Store& store, const v1::Move& move, const Path& workspace,
                            const ImportOptions& options);

}  // namespace shardd
