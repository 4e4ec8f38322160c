#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace shardd {

// For what is read. Looking a key up does not slow down as an object grows.
using Json = nlohmann::json;
// For what is written: keys stay in the order given.
using OrderedJson = nlohmann::ordered_json;

// Parses a document that must be an object, nested at most 64 deep. Errors start with `name`.
Json ParseJsonObject(std::string_view text, std::string_view name);

// One line of JSON. Bytes that are not UTF-8 become U+FFFD.
std::string ToText(const OrderedJson& json);

}  // namespace shardd
