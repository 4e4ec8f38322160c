#include "shardd/store/room.h"

#include <algorithm>

#include "shardd/format/blocks.h"

namespace shardd {
namespace {

// What a move writes for a file: before it starts on any, and when it comes to this one.
struct Writes {
  uint64_t at_start = 0;
  uint64_t in_turn = 0;
};

Writes CopiesOf(const Checkpoint& checkpoint, const ImportPlan::File& file) {
  Writes writes;
  for (const ImportPlan::Copy& copy : file.copies) {
    if (copy.state != ImportPlan::Copy::State::kAbsent) continue;
    const bool is_contiguous =
        checkpoint.IsContiguous(checkpoint.manifest.tensors[copy.tensors[0]]);
    (is_contiguous ? writes.in_turn : writes.at_start) += copy.object.size;
  }
  return writes;
}

// About how many of a file's bytes are no tensor's. A move keeps those too.
uint64_t RemainderBytes(const PlanInputs& in, const ImportPlan::File& file) {
  uint64_t bytes = in.folder.Size(file.name);
  for (const uint32_t number : file.tensors) {
    const Tensor& tensor = in.checkpoint.manifest.tensors[number];
    if (in.checkpoint.IsContiguous(tensor)) bytes -= std::min(bytes, tensor.size);
  }
  return in.checkpoint.partly_used.contains(file.name) ? 0 : bytes;
}

// A move gets a file's room back before it starts on the next, if that was on the same disk.
uint64_t BytesFreedByMoving(const PlanInputs& in, const ImportPlan::File& file) {
  const Path path = in.folder.PathOf(file.name);
  const struct stat status = StatusOf(path);
  const bool frees = !is_symlink(path) && status.st_nlink == 1 &&
                     status.st_dev == StatusOf(in.workspace).st_dev &&
                     !in.checkpoint.partly_used.contains(file.name);
  return frees ? std::min(status.st_size, status.st_blocks * S_BLKSIZE) : 0;
}

// The most room that the import takes at any moment. For any mode but the plan's it is a forecast.
uint64_t RoomNeeded(const PlanInputs& in, const ImportPlan& plan, ImportMode mode) {
  int64_t taken = 0;
  int64_t most = 0;
  uint64_t at_start = RoomForRecords(in.checkpoint);
  for (const ImportPlan::File& file : plan.files) {
    const bool adopted = mode == in.mode
                             ? file.whole.has_value()
                             : !in.compress && ChooseAdoption(in.store, in.workspace,
                                                              in.folder.PathOf(file.name), mode)
                                                   .has_value();
    const Writes writes = CopiesOf(in.checkpoint, file);
    at_start += writes.at_start;
    if (!adopted) taken += static_cast<int64_t>(writes.in_turn);
    if (mode == ImportMode::kMove) taken += static_cast<int64_t>(RemainderBytes(in, file));
    most = std::max(most, taken);
    if (mode == ImportMode::kMove && !adopted) {
      taken -= static_cast<int64_t>(BytesFreedByMoving(in, file));
    }
  }
  return at_start + most;
}

}  // namespace

uint64_t RoomForRecords(const Checkpoint& checkpoint) {
  constexpr uint64_t kBytesForTensor = 128;  // In the manifest or in a header, besides its name.
  uint64_t bytes = 16 * kPageBytes;
  for (const SmallFile& file : checkpoint.manifest.files) bytes += file.size + kPageBytes;
  for (const Tensor& tensor : checkpoint.manifest.tensors) {
    bytes +=
        2 * (kBytesForTensor + tensor.name.size()) + tensor.size / kBlockBytes * sizeof(uint64_t);
  }
  return bytes;
}

void CheckRoom(const PlanInputs& inputs, const ImportPlan& plan) {
  const uint64_t room = inputs.store.file_system().FreeSpace(inputs.workspace);
  const uint64_t needed = RoomNeeded(inputs, plan, inputs.mode);
  if (needed <= room) return;
  std::string advice;
  for (const auto& [mode, name] :
       {std::pair{ImportMode::kLink, "link"}, {ImportMode::kMove, "move"}}) {
    if (mode != inputs.mode && RoomNeeded(inputs, plan, mode) <= room) {
      advice += std::format("{}--mode {}", advice.empty() ? "it would fit with " : " or ", name);
    }
  }
  if (advice.empty()) advice = "no mode would fit, so make room with `shardctl rm` and `gc`";
  throw NoRoom(std::format("the import needs {}, and {} has {} free: {}", FormatSize(needed),
                           inputs.store.root().native(), FormatSize(room), advice));
}

}  // namespace shardd
