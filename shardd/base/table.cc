#include "shardd/base/table.h"

#include <algorithm>
#include <cctype>

namespace shardd {

std::string FormatTable(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::string cell = row[i];
      std::ranges::replace_if(cell, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
      if (i + 1 < row.size()) cell.resize(widths[i], ' ');
      text += cell;
    }
    while (text.ends_with(' ')) text.pop_back();
    text += '\n';
  }
  return text;
}

}  // namespace shardd
