#include "shardd/base/json.h"

#include <utility>
#include <vector>

#include "shardd/base/error.h"

namespace shardd {
namespace {

// The parser does not recurse, but copying and printing do.
void CheckDepth(const Json& document, std::string_view name) {
  constexpr int kDeepest = 64;
  std::vector<std::pair<const Json*, int>> waiting = {{&document, 1}};
  while (!waiting.empty()) {
    const auto [value, depth] = waiting.back();
    waiting.pop_back();
    if (depth > kDeepest) Fail(ErrorCode::kExhausted, "{} nests more than {} deep", name, kDeepest);
    for (const Json& child : *value) {
      if (child.is_structured()) waiting.emplace_back(&child, depth + 1);
    }
  }
}

}  // namespace

Json ParseJsonObject(std::string_view text, std::string_view name) {
  Json document;
  try {
    document = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    Fail(ErrorCode::kInvalid, "{} is not valid JSON: {}", name,
         reason.substr(reason.find(' ') + 1, 300));
  }
  if (!document.is_object()) Fail(ErrorCode::kInvalid, "{} is not a JSON object", name);
  CheckDepth(document, name);
  return document;
}

std::string ToText(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace shardd
