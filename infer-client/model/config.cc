#include "infer-client/model/config.h"

#include <cmath>
#include <limits>

#include "shardd/base/error.h"

namespace shardd::infer {

bool IsIndex(const Json& value) {
  return value.is_number() && value >= 0 && value <= std::numeric_limits<int32_t>::max() &&
         std::trunc(value.get<double>()) == value.get<double>();
}

template <typename Result, typename Test>
Result Config::Read(const std::string& key, const std::optional<Result>& fallback,
                    const Test& is_valid, std::string_view expected) {
  const Json& value = Value(key);
  if (value.is_null()) {
    if (!fallback) Fail(ErrorCode::kInvalid, "{} lacks {}", name_, key);
    return *fallback;
  }
  if (!is_valid(value)) Refuse(key, std::format("it must be {}", expected));
  return value.get<Result>();
}

int64_t Config::Count(const std::string& key, std::optional<int64_t> fallback) {
  const auto is_count = [](const Json& value) { return IsIndex(value) && value > 0; };
  return Read(key, fallback, is_count, "a whole number above zero");
}

int64_t Config::Index(const std::string& key, std::optional<int64_t> fallback) {
  return Read(key, fallback, IsIndex, "a whole number from zero up");
}

double Config::Number(const std::string& key, std::optional<double> fallback) {
  const auto is_number = [](const Json& value) { return value.is_number() && value >= 0; };
  return Read(key, fallback, is_number, "a number from zero up");
}

double Config::Factor(const std::string& key, std::optional<double> fallback) {
  const auto is_factor = [](const Json& value) { return value.is_number() && value > 0; };
  return Read(key, fallback, is_factor, "a number above zero");
}

bool Config::Flag(const std::string& key, bool fallback) {
  return Read<bool>(
      key, fallback, [](const Json& value) { return value.is_boolean(); }, "true or false");
}

std::string Config::Text(const std::string& key, const std::optional<std::string>& fallback) {
  return Read(key, fallback, [](const Json& value) { return value.is_string(); }, "a string");
}

const Json& Config::Value(const std::string& key) {
  static const Json absent;
  read_.insert(key);
  const auto found = object_.find(key);
  return found == object_.end() ? absent : *found;
}

void Config::Require(const std::string& key, const Json& supported) {
  if (const Json& value = Value(key); !value.is_null() && value != supported) {
    Refuse(key, std::format("only {} is supported", supported.dump()));
  }
}

void Config::Refuse(const std::string& key, std::string_view reason) const {
  constexpr size_t kMostShown = 100;
  std::string value = object_.value(key, Json()).dump(-1, ' ', /*ensure_ascii=*/true);
  if (value.size() > kMostShown) value = value.substr(0, kMostShown) + "...";
  Fail(ErrorCode::kUnsupported, "{} sets {} to {}: {}", name_, key, value, reason);
}

std::vector<std::string> Config::Unread() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_.items()) {
    if (!value.is_null() && !read_.contains(key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace shardd::infer
