#include "shardd/store/move_record.h"

#include "shardd/store/file_name.h"

namespace shardd {
namespace {

// The file is the SHA-256 of the message, and then the message.
std::optional<v1::Move> Read(const Store& store, const Path& path) {
  return store.ReadIfPresent(path).transform([&](std::string_view bytes) {
    const std::string_view digest = bytes.substr(0, sizeof(Digest));
    bytes.remove_prefix(digest.size());
    v1::Move move;
    if (Digest::Of(bytes).Bytes() != digest || !move.ParseFromString(bytes)) {
      Fail(ErrorCode::kCorrupt, "{}, the record of a move, is damaged", path.native());
    }
    return move;
  });
}

}  // namespace

Path MoveRecordOf(const Store& store, const Path& folder) {
  return store.root() / Store::kMoves / Digest::Of(folder.native()).Hex();
}

std::optional<v1::Move> FindMove(const Store& store, const Path& folder) {
  if (store.Id().empty()) return std::nullopt;
  store.Refresh(store.root() / Store::kMoves);
  return Read(store, MoveRecordOf(store, folder));
}

std::vector<v1::Move> ListMoves(const Store& store) {
  const Path folder = store.root() / Store::kMoves;
  std::vector<v1::Move> moves;
  for (const std::string& name : store.ListAfresh(folder)) {
    if (!DigestIn(name)) continue;
    if (std::optional<v1::Move> move = Read(store, folder / name))
      moves.push_back(std::move(*move));
  }
  return moves;
}

void RecordMove(const Store& store, const v1::Move& move) {
  const std::string bytes = move.SerializeAsString();
  const Path path = MoveRecordOf(store, move.folder());
  const std::optional<v1::Move> recorded = FindMove(store, move.folder());
  if (!recorded) {
    store.PutFile(path, Digest::Of(bytes).Bytes() + bytes, /*replace=*/false);
  } else if (recorded->SerializeAsString() == bytes) {
    store.file_system().SyncFolder(path.parent_path());
  } else {
    Fail(ErrorCode::kExists, "another import is moving {}", move.folder());
  }
}

void ForgetMove(const Store& store, const v1::Move& move) {
  const Path path = MoveRecordOf(store, move.folder());
  store.file_system().Remove(path);
  store.file_system().SyncFolder(path.parent_path());
}

std::vector<Digest> RemaindersOf(const v1::Move& move) {
  std::vector<Digest> remainders;
  for (const v1::MovedFile& file : move.files()) {
    if (!file.remainder().empty()) remainders.push_back(Digest::FromBytes(file.remainder()));
  }
  return remainders;
}

}  // namespace shardd
