#include "tools/shardctl/output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <google/protobuf/message.h>

#include <format>

#include "shardd/base/command_line.h"
#include "shardd/base/error.h"
#include "shardd/base/table.h"

namespace shardd::ctl {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// NOLINTBEGIN(misc-no-recursion): reports nest only as deep as their types.

// `index` is below zero unless the field is repeated.
OrderedJson ValueOf(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& in = *message.GetReflection();
  const bool one = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(one ? in.GetMessage(message, field)
                        : in.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text =
          one ? in.GetString(message, field) : in.GetRepeatedString(message, field, index);
      return field->type() == FieldDescriptor::TYPE_BYTES ? absl::BytesToHexString(text) : text;
    }
    case FieldDescriptor::CPPTYPE_UINT64:
      return one ? in.GetUInt64(message, field) : in.GetRepeatedUInt64(message, field, index);
    case FieldDescriptor::CPPTYPE_UINT32:
      return one ? in.GetUInt32(message, field) : in.GetRepeatedUInt32(message, field, index);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return one ? in.GetDouble(message, field) : in.GetRepeatedDouble(message, field, index);
    case FieldDescriptor::CPPTYPE_BOOL:
      return one ? in.GetBool(message, field) : in.GetRepeatedBool(message, field, index);
    case FieldDescriptor::CPPTYPE_ENUM:
      return absl::AsciiStrToLower(
          (one ? in.GetEnum(message, field) : in.GetRepeatedEnum(message, field, index))->name());
    default:
      Fail(ErrorCode::kInternal, "the field {} has no form in JSON", field->full_name());
  }
}

}  // namespace

OrderedJson ToJson(const Message& message) {
  const google::protobuf::Reflection& in = *message.GetReflection();
  OrderedJson json = OrderedJson::object();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const FieldDescriptor* field = message.GetDescriptor()->field(number);
    if (field->has_presence() && !in.HasField(message, field)) continue;
    OrderedJson& value = json[field->name()];
    if (!field->is_repeated()) {
      value = ValueOf(message, field, -1);
      continue;
    }
    value = OrderedJson::array();
    for (int i = 0; i < in.FieldSize(message, field); ++i)
      value.push_back(ValueOf(message, field, i));
  }
  return json;
}

// NOLINTEND(misc-no-recursion)

void PrintJson(const OrderedJson& json) { Print(ToText(json) + "\n"); }

void PrintLine(const std::string& line) { Print(FormatTable({{line}})); }

std::string FormatCount(uint64_t count) {
  for (const auto& [unit, letter] : {std::pair{1e12, 'T'}, {1e9, 'B'}, {1e6, 'M'}, {1e3, 'K'}}) {
    const double scaled = static_cast<double>(count) / unit;
    if (scaled >= 1) return std::format("{:.1f}{}", scaled, letter);
  }
  return std::to_string(count);
}

}  // namespace shardd::ctl
