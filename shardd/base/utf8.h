#pragma once

#include <string>
#include <string_view>

namespace shardd {

// Fails unless `text` is UTF-8, which is all that a manifest or a message can carry. `what` says
// what the text is, such as "the folder". Returns the text.
std::string CheckUtf8(std::string text, std::string_view what);

}  // namespace shardd
