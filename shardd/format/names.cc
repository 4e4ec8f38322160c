#include "shardd/format/names.h"

#include <algorithm>

#include "shardd/base/error.h"

namespace shardd {
namespace {

constexpr size_t kLongestName = 200;

bool IsAlphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace

bool IsModelName(std::string_view name) {
  const auto allowed = [](char c) {
    return IsAlphanumeric(c) || std::string_view("._-@/").contains(c);
  };
  return !name.empty() && name.size() <= kLongestName && IsAlphanumeric(name.front()) &&
         std::ranges::all_of(name, allowed);
}

void CheckModelName(std::string_view name) {
  if (!IsModelName(name)) {
    Fail(ErrorCode::kUsage,
         "{:?} cannot name a model: use up to {} letters, digits and ._-@/, starting with a letter "
         "or a digit",
         name, kLongestName);
  }
}

bool IsHubId(std::string_view id) {
  return IsModelName(id) && !id.contains('@') && std::ranges::count(id, '/') == 1 &&
         IsModelName(id.substr(id.find('/') + 1));
}

}  // namespace shardd
