#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace shardd {

// Hosts that are named twice count twice.
inline constexpr size_t kMostHosts = 65'536;

// Expands a Slurm host list, such as "gpu[01-08]", "a[1-3,7],b2" or "rack[1-2]n[01-04].lab", in
// order and without duplicates. Commas or white space part the hosts. Each may end in ":PORT", and
// an IPv6 address in brackets is left as it is. Anything else is kUsage.
std::vector<std::string> ExpandHostList(std::string_view list);

}  // namespace shardd
