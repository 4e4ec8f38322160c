#pragma once

#include "proto/store.pb.h"
#include "shardd/format/manifest.h"

namespace shardd {

// All of a model's line in a list that follows from its manifest.
v1::ModelSummary Summarize(const std::string& name, const Digest& id, const Manifest& manifest);

}  // namespace shardd
