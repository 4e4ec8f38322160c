// Whether an import fits on the store's disk.
#pragma once

#include <cstdint>

#include "shardd/store/import_plan.h"

namespace shardd {

// An import that was refused before it wrote, unlike one that filled the disk.
class NoRoom : public Error {
 public:
  explicit NoRoom(const std::string& message) : Error(ErrorCode::kExhausted, message) {}
};

// The most that a model's checksums, manifest and small files, and its objects' headers, can take.
uint64_t RoomForRecords(const Checkpoint& checkpoint);

// Fails, and names the modes that would fit, unless the rest of a plan does.
void CheckRoom(const PlanInputs& inputs, const ImportPlan& plan);

}  // namespace shardd
