// A move deletes each source file as soon as the store can rebuild it, so it needs room for only
// one. All of it is planned and recorded first, and any process can then finish it or undo it.
#pragma once

#include <string>
#include <vector>

#include "proto/move.pb.h"
#include "proto/store.pb.h"
#include "shardd/store/import_plan.h"
#include "shardd/store/staging.h"

namespace shardd {

// Describes the move that a plan calls for. It lacks the model's id. With `staging`, it also stages
// the bytes of each file that are no tensor's.
v1::Move DescribeMove(const PlanInputs& inputs, const ImportPlan& plan, Staging* staging);

// Adds to a report the files that a move deletes and keeps.
void ReportFiles(const v1::Move& move, v1::ImportReport& report);

// Takes the files that are still in the folder into the store, and deletes them.
void CarryOutMove(const Store& store, const v1::Move& move, const Manifest& manifest,
                  const Path& workspace, const ProgressListener& listener);

// Call it when the model has its name.
void CloseMove(const Store& store, const v1::Move& move);

// Rebuilds the deleted files byte for byte, and forgets the move. Returns their paths.
std::vector<std::string> UndoMove(const Store& store, const v1::Move& move,
                                  const ProgressListener& listener);

}  // namespace shardd
