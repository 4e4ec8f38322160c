#include "shardd/base/utf8.h"

#include "shardd/base/error.h"
#include "shardd/base/json.h"

namespace shardd {

std::string CheckUtf8(std::string text, std::string_view what) {
  try {
    Json(text).dump();
  } catch (const Json::type_error&) {
    Fail(ErrorCode::kInvalid, "{} {:?} is not valid UTF-8", what, text);
  }
  return text;
}

}  // namespace shardd
