#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardd::infer {

// Passes a stream of text on, up to the first of some strings. It holds back what may be the start
// of one, so that no part of a stop string is ever shown.
class StopStrings {
 public:
  // None is empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Returns the text that is now known to come before any stop.
  std::string Add(std::string_view text);
  // Returns what was held back, for a stream that has ended.
  std::string Finish() { return std::exchange(held_, {}); }

  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace shardd::infer
