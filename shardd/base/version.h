#pragma once

#include <string_view>

namespace shardd {

// The release, which CMakeLists.txt sets.
inline std::string_view Version() { return SHARDD_VERSION; }

}  // namespace shardd
