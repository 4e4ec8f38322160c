#include "shardd/base/json.h"

#include <utility>
#include <vector>

#include "shardd/base/error.h"
#include "shardd/base/json_walk.h"

namespace shardd {
namespace {

// The parser does not recurse, but copying and printing do.
void CheckDepth(const Json& document, std::string_view name) {
  std::vector<std::pair<const Json*, size_t>> waiting = {{&document, 1}};
  while (!waiting.empty()) {
    const auto [value, depth] = waiting.back();
    waiting.pop_back();
    CheckJsonDepth(name, depth);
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
    FailJsonSyntax(name, error);
  }
  if (!document.is_object()) Fail(ErrorCode::kInvalid, "{} is not a JSON object", name);
  CheckDepth(document, name);
  return document;
}

std::string ToText(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace shardd
