#pragma once

#include <optional>

#include "shardd/store/store.h"

namespace shardd {

// Makes a store. With a group it is one that all its members, and no one else, can read and import
// into, and what it already holds is opened to them, hard links excepted.
void SetUpStore(const Store& store, std::optional<gid_t> group);

}  // namespace shardd
