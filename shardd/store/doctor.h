#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shardd/store/store.h"

namespace shardd {

struct Finding {
  enum class Verdict : uint8_t { kOk, kWarning, kFailed };

  std::string check;
  Verdict verdict = Verdict::kOk;
  std::string detail;
};

// Tries, as this user on this host, all that imports, readers and gc need of a store. It reads no
// weights.
std::vector<Finding> Examine(const Store& store);

}  // namespace shardd
