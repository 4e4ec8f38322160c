// Decides where each tensor of a checkpoint will be kept: where the store has it already, in its
// own file, or in a new object.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/progress.h"
#include "shardd/store/adoption.h"
#include "shardd/store/tensor_io.h"

namespace shardd {

// Threads that read and hash. There are more than cores, since they also wait for the disk.
size_t ImportThreads();

struct ImportPlan {
  // An object that is made of tensors from one file: a shard's new ones, or several tiny shards'.
  struct Copy {
    Digest name;
    Object object;
    TensorList tensors;
    // An earlier import that stopped short may have left it in either place.
    enum class State : uint8_t { kAbsent, kInWorkspace, kInStore } state = State::kAbsent;
  };

  struct File {
    std::string name;
    // How the file could become an object, and the object's name if it does.
    std::optional<Adoption> adoption;
    std::optional<Digest> whole;
    std::vector<Copy> copies;
    TensorList tensors;
    uint64_t new_bytes = 0;  // Of tensors that the store lacks.
  };

  Manifest manifest;
  std::vector<File> files;
};

struct PlanInputs {
  const Store& store;
  const Folder& folder;
  const Checkpoint& checkpoint;
  ImportMode mode;
  bool compress = false;
  std::string name;
  Path workspace;
  const PendingFile& checksum_object;
  ProgressListener listener;
  // If it is set, each copy is written as soon as it is known, while its bytes are still cached.
  bool write_at_once = false;
};

// Fills in the rest of a plan whose files have their names and adoptions. It reads and hashes each
// byte once, and records the checksums.
void CompletePlan(const PlanInputs& inputs, ImportPlan& plan);

// Writes a copy into the workspace, unless it is somewhere already, and notes its size.
void WriteCopy(const PlanInputs& inputs, const TensorIo& io, ImportPlan::Copy& copy);

}  // namespace shardd
