// What may name a model, and a repository on the Hub.
#pragma once

#include <string_view>

namespace shardd {

// Up to 200 letters, digits and `._-@/`, starting with a letter or a digit.
bool IsModelName(std::string_view name);
void CheckModelName(std::string_view name);

// "organisation/name".
bool IsHubId(std::string_view id);

}  // namespace shardd
