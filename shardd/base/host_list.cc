#include "shardd/base/host_list.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <ranges>
#include <unordered_set>

#include "shardd/base/error.h"

namespace shardd {
namespace {

constexpr size_t kLongestHost = 260;  // The longest name that DNS allows, and a port.
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kSeparators = ", \t\r\n";

// The texts that may stand at one place in a host.
using Choices = std::vector<std::string>;

std::optional<uint64_t> ParseNumber(std::string_view digits) {
  constexpr size_t kMostDigits = 18;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end() || digits.size() > kMostDigits) return {};
  return number;
}

void CheckCount(uint64_t count, size_t room) {
  if (count > room) Fail(ErrorCode::kUsage, "a list may name at most {} hosts", kMostHosts);
}

// Expands "1-3,7". As in Slurm, the first number of a range sets the least width of all.
Choices ExpandRanges(std::string_view ranges, size_t room) {
  if (ranges.empty()) Fail(ErrorCode::kUsage, "the brackets are empty");
  Choices numbers;
  for (const auto part : ranges | std::views::split(',')) {
    const std::string_view range(part);
    const size_t dash = range.find('-');
    const std::string_view first = range.substr(0, dash);
    const auto low = ParseNumber(first);
    const auto high = dash == kNowhere ? low : ParseNumber(range.substr(dash + 1));
    if (!low || !high) {
      Fail(ErrorCode::kUsage, "{:.40?} is not a number or a range such as 01-08", range);
    }
    if (*low > *high) Fail(ErrorCode::kUsage, "the range {} runs backwards", range);
    CheckCount(numbers.size() + (*high - *low + 1), room);
    for (uint64_t number = *low; number <= *high; ++number) {
      numbers.push_back(std::format("{:0{}}", number, first.size()));
    }
  }
  return numbers;
}

// Checks what follows a name or an address.
void CheckPort(std::string_view rest) {
  if (rest.empty()) return;
  if (rest.front() != ':') Fail(ErrorCode::kUsage, "a host cannot hold {:?}", rest.substr(0, 1));
  const auto port = ParseNumber(rest.substr(1));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    Fail(ErrorCode::kUsage, "{:.40?} is not a port from 1 to 65535", rest.substr(1));
  }
}

void CheckHost(std::string_view host) {
  if (host.size() > kLongestHost) {
    Fail(ErrorCode::kUsage, "a host may have at most {} characters", kLongestHost);
  }
  const auto in_name = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '-' || c == '_';
  };
  if (std::ranges::count(host, ':') > 1) {
    Fail(ErrorCode::kUsage, "it has several colons: write an IPv6 address as [ADDRESS]:PORT");
  }
  if (host.starts_with(':')) Fail(ErrorCode::kUsage, "the port has no host before it");
  CheckPort({std::ranges::find_if_not(host, in_name), host.end()});
}

// Whether `pattern` starts with brackets that hold a colon, as no range does.
bool IsIpv6(std::string_view pattern) {
  const size_t close = pattern.find(']');
  return pattern.starts_with('[') && close != kNowhere && pattern.find(':') < close;
}

void CheckIpv6(std::string_view host) {
  const std::string address(host.substr(1, host.find_first_of("%]") - 1));  // Without its zone.
  if (in6_addr parsed{}; inet_pton(AF_INET6, address.c_str(), &parsed) != 1) {
    Fail(ErrorCode::kUsage, "the brackets hold neither ranges nor an IPv6 address");
  }
  CheckPort(host.substr(host.find(']') + 1));
}

// Gives at most `room` hosts. The last brackets count fastest.
std::vector<std::string> ExpandPattern(std::string_view pattern, size_t room) {
  CheckCount(1, room);
  if (IsIpv6(pattern)) {
    CheckIpv6(pattern);
    return {std::string(pattern)};
  }
  std::vector<Choices> places;
  size_t count = 1;
  // Each place adds a character, so one past the limit is enough for CheckHost to refuse.
  while (!pattern.empty() && places.size() <= kLongestHost) {
    const size_t open = std::min(pattern.find('['), pattern.size());
    if (open > 0) {
      places.push_back({std::string(pattern.substr(0, open))});
      pattern.remove_prefix(open);
      continue;
    }
    const size_t close = pattern.find(']');
    if (close == kNowhere) Fail(ErrorCode::kUsage, "a bracket is not closed");
    count *= places.emplace_back(ExpandRanges(pattern.substr(1, close - 1), room / count)).size();
    pattern.remove_prefix(close + 1);
  }
  std::vector<std::string> hosts(count);
  for (size_t index = 0; index < count; ++index) {
    for (size_t stride = count; const Choices& choices : places) {
      stride /= choices.size();
      hosts[index] += choices[index / stride % choices.size()];
    }
    CheckHost(hosts[index]);
  }
  return hosts;
}

// Up to the first separator outside brackets.
std::string_view FirstPattern(std::string_view list) {
  bool inside = false;
  for (size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '[' || list[at] == ']') inside = list[at] == '[';
    if (!inside && kSeparators.contains(list[at])) return list.substr(0, at);
  }
  return list;
}

}  // namespace

std::vector<std::string> ExpandHostList(std::string_view list) {
  std::vector<std::string> hosts;
  std::unordered_set<std::string> seen;
  size_t room = kMostHosts;
  for (size_t at = 0; (at = list.find_first_not_of(kSeparators, at)) != kNowhere;) {
    const std::string_view pattern = FirstPattern(list.substr(at));
    at += pattern.size();
    for (std::string& host : InContext(std::format("in the host list, {:.80?}", pattern),
                                       [&] { return ExpandPattern(pattern, room); })) {
      --room;
      if (seen.insert(host).second) hosts.push_back(std::move(host));
    }
  }
  if (hosts.empty()) Fail(ErrorCode::kUsage, "the host list is empty");
  return hosts;
}

}  // namespace shardd
