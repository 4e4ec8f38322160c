#include "shardd/base/json_walk.h"

#include <string>

#include "shardd/base/error.h"
#include "shardd/base/json.h"

namespace shardd {
namespace {

using Kind = JsonValue::Kind;

class Walker final : public Json::json_sax_t {
 public:
  Walker(std::string_view name, const std::function<void(const JsonValue&)>& visit)
      : name_(name), visit_(visit) {}

  bool null() override { return Visit({}); }
  bool boolean(bool /*value*/) override { return Visit({}); }
  bool number_integer(int64_t /*value*/) override { return Visit({}); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Visit({}); }
  bool binary(binary_t& /*value*/) override { return Visit({}); }
  bool number_unsigned(uint64_t n) override { return Visit({.kind = Kind::kCount, .count = n}); }
  bool string(std::string& text) override { return Visit({.kind = Kind::kText, .text = text}); }
  bool start_object(size_t /*size*/) override { return Enter(Kind::kObject); }
  bool start_array(size_t /*size*/) override { return Enter(Kind::kArray); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& key) override {
    key_ = key;
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    FailJsonSyntax(name_, error);
  }

 private:
  bool Visit(JsonValue value) {
    value.depth = depth_;
    value.key = key_;
    if (depth_ > 0) {
      visit_(value);
    } else if (value.kind != Kind::kObject) {
      Fail(ErrorCode::kInvalid, "{} is not a JSON object", name_);
    }
    key_.clear();
    return true;
  }

  bool Enter(Kind kind) {
    Visit({.kind = kind});
    CheckJsonDepth(name_, ++depth_);
    return true;
  }

  bool Leave() {
    --depth_;
    return true;
  }

  std::string_view name_;
  const std::function<void(const JsonValue&)>& visit_;
  std::string key_;
  size_t depth_ = 0;
};

}  // namespace

void CheckJsonDepth(std::string_view name, size_t depth) {
  constexpr size_t kDeepest = 64;
  if (depth > kDeepest) Fail(ErrorCode::kExhausted, "{} nests more than {} deep", name, kDeepest);
}

void FailJsonSyntax(std::string_view name, const std::exception& error) {
  const std::string_view reason = error.what();
  Fail(ErrorCode::kInvalid, "{} is not valid JSON: {}", name,
       reason.substr(reason.find(' ') + 1, 300));
}

void WalkJsonObject(std::string_view text, std::string_view name,
                    const std::function<void(const JsonValue&)>& visit) {
  Walker walker(name, visit);
  Json::sax_parse(text, &walker);
}

}  // namespace shardd
