// Reads JSON without building it in memory, for documents that list every tensor of a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

namespace shardd {

// Its views last until the next value.
struct JsonValue {
  enum class Kind : uint8_t { kObject, kArray, kText, kCount, kOther };

  Kind kind = Kind::kOther;
  size_t depth = 0;      // The document's own members are at 1.
  std::string_view key;  // Empty in an array.
  std::string_view text;
  uint64_t count = 0;
};

// Visits every value in a document that must be an object, nested at most 64 deep. An object or an
// array comes before what it holds. Errors in the syntax start with `name`.
void WalkJsonObject(std::string_view text, std::string_view name,
                    const std::function<void(const JsonValue&)>& visit);

// The refusals that every reader of JSON shares. `error` is the parser's.
void CheckJsonDepth(std::string_view name, size_t depth);
[[noreturn]] void FailJsonSyntax(std::string_view name, const std::exception& error);

}  // namespace shardd
