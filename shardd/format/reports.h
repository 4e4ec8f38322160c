// What a daemon tells its users. proto/daemon.proto describes each field.
#pragma once

#include <cstdint>
#include <string>

#include "shardd/format/manifest.h"

namespace shardd {

namespace v1 {
class ModelSummary;
}

// A model in one line of a list.
struct ModelSummary {
  static ModelSummary Of(std::string name, const Digest& id, const Manifest& manifest);
  static ModelSummary FromProto(const v1::ModelSummary& message);
  void ToProto(v1::ModelSummary& message) const;

  std::string name;
  Digest id;
  std::string origin;
  uint64_t bytes = 0;
  uint64_t parameters = 0;
  uint64_t shards = 0;
  std::string dtype;    // The one that most of the bytes have.
  std::string problem;  // Why the model cannot be opened, if it cannot.
};

struct ImportReport {
  ModelSummary model;
  uint64_t bytes_stored = 0;
  uint64_t bytes_deduplicated = 0;
};

}  // namespace shardd
