// How results are shown.
#pragma once

#include <cstdint>
#include <string>

#include "shardd/base/json.h"

namespace google::protobuf {
class Message;
}

namespace shardd::ctl {

// A report under its fields' own names. Unlike in protobuf's own JSON, counts are numbers and
// digests are hexadecimal.
OrderedJson ToJson(const google::protobuf::Message& message);

void PrintJson(const OrderedJson& json);
// Prints one line, in which nothing from a checkpoint or a store can drive the terminal.
void PrintLine(const std::string& line);

// "134.5M".
std::string FormatCount(uint64_t count);

}  // namespace shardd::ctl
