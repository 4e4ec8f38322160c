#pragma once

#include <string>
#include <vector>

namespace shardd {

using Table = std::vector<std::vector<std::string>>;

// Lines of aligned columns. Control characters are replaced, so that a name from a checkpoint
// cannot drive the terminal.
std::string FormatTable(const Table& rows);

}  // namespace shardd
