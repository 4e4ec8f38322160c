// A move deletes each source file as soon as the store can rebuild it, so it needs room for only
// one. All of it is planned and recorded first, and any process can then finish it or undo it.
#pragma once

#include <string>
#include <vector>

#include "proto/move.pb.h"
#include "proto/store.pb.h"
#include "shardd/store/import_plan.h"

namespace shardd {

// Describes the move that a plan calls for. It lacks the model's id.
v1::Move DescribeMove(const PlanInputs& inputs, const ImportPlan& plan);

// Adds to a report the files that a move deletes and keeps.
void ReportFiles(const v1::Move& move, v1::ImportReport& report);

// Records the move, takes the files that are still in the folder into the store, and deletes them.
// Forget the move only when the model has its name.
void CarryOutMove(const Store& store, const v1::Move& move, const Manifest& manifest,
                  const Path& workspace, const ProgressListener& listener);

// Rebuilds the deleted files byte for byte, and forgets the move. Returns their paths. If one
// cannot be rebuilt, the others still are, and the move stays recorded.
std::vector<std::string> UndoMove(const Store& store, const v1::Move& move,
                                  const ProgressListener& listener);

}  // namespace shardd
