#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/json.h"

namespace shardd::infer {

// A whole number from zero up. Tools that round-trip JSON sometimes write 4096 as 4096.0.
bool IsIndex(const Json& value);

// A JSON object of settings. It checks the type of each value that is read, and notes the key, so
// that no setting goes unnoticed. A null counts as absent. Errors name the file and the key.
class Config {
 public:
  Config(Json object, std::string name) : object_(std::move(object)), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  // Whether the key is there, even as null.
  bool Mentions(const std::string& key) const { return object_.contains(key); }

  // Each fails if the key is absent and there is no fallback.
  // A whole number above zero.
  int64_t Count(const std::string& key, std::optional<int64_t> fallback = std::nullopt);
  // A whole number from zero up.
  int64_t Index(const std::string& key, std::optional<int64_t> fallback = std::nullopt);
  // A number from zero up.
  double Number(const std::string& key, std::optional<double> fallback = std::nullopt);
  // A number above zero.
  double Factor(const std::string& key, std::optional<double> fallback = std::nullopt);
  bool Flag(const std::string& key, bool fallback);
  std::string Text(const std::string& key,
                   const std::optional<std::string>& fallback = std::nullopt);
  // For the rest. It is null if the key is absent.
  const Json& Value(const std::string& key);

  // Fails unless the key is absent or has the one value that is supported.
  void Require(const std::string& key, const Json& supported);
  [[noreturn]] void Refuse(const std::string& key, std::string_view reason) const;

  // The keys that have a value and that nothing has read.
  std::vector<std::string> Unread() const;

 private:
  template <typename Result, typename Test>
  Result Read(const std::string& key, const std::optional<Result>& fallback, const Test& is_valid,
              std::string_view expected);

  Json object_;
  std::string name_;
  std::set<std::string> read_;
};

}  // namespace shardd::infer
