// Python's pickle format, as data. Where Python would call a function, this only notes the call.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string_view>
#include <vector>

namespace shardd {

// Values refer to each other, and may do so in circles.
struct PickleValue {
  enum class Kind : uint8_t {
    kInteger,  // `number`, which is 0 or 1 for a boolean.
    kText,     // `text`.
    kGlobal,   // The name `text` in `module`.
    kTuple,    // `items`.
    kList,     // `items`.
    kDict,     // `items`: each key, and then its value.
    kCall,     // `function` of the tuple `argument`. `items` is what was put in it, as in a dict.
    kPersistentId,  // `argument`.
    kOther,         // None, a float or bytes.
  };

  bool IsGlobal(std::string_view in, std::string_view name) const {
    return kind == Kind::kGlobal && module == in && text == name;
  }

  Kind kind = Kind::kOther;
  int64_t number = 0;
  std::string_view module;
  std::string_view text;
  const PickleValue* function = nullptr;
  const PickleValue* argument = nullptr;
  std::vector<const PickleValue*> items;
};

// The part of protocols 2 to 5 that plain data needs. Nothing recurses, so depth costs nothing, and
// a pickle of more than 4 million operations is refused. The bytes must outlive it.
class Pickle {
 public:
  // `check_global` hears each function and class that the pickle names, and fails to refuse it.
  Pickle(std::string_view bytes, const std::function<void(const PickleValue&)>& check_global);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace shardd
