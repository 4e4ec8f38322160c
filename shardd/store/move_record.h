// The hold of a move that is under way. It never expires, since sources have been deleted on its
// word, and it records what it takes to rebuild them.
#pragma once

#include <optional>
#include <vector>

#include "proto/move.pb.h"
#include "shardd/store/store.h"

namespace shardd {

Path MoveRecordOf(const Store& store, const Path& folder);

std::optional<v1::Move> FindMove(const Store& store, const Path& folder);
std::vector<v1::Move> ListMoves(const Store& store);
// Sees that the record is durably there. Fails with kExists if the folder has another.
void RecordMove(const Store& store, const v1::Move& move);
void ForgetMove(const Store& store, const v1::Move& move);

std::vector<Digest> RemaindersOf(const v1::Move& move);

}  // namespace shardd
