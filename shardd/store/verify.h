#pragma once

#include <string>
#include <vector>

#include "proto/store.pb.h"
#include "shardd/base/progress.h"
#include "shardd/store/store.h"

namespace shardd {

// Reads every byte of the named models from the disk, and checks it against its SHA-256 and its
// checksums. What models share is read once. A model that is removed meanwhile is left out.
v1::VerifyReport Verify(const Store& store, const std::vector<std::string>& names,
                        const ProgressListener& listener);

}  // namespace shardd
