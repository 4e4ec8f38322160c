#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer-client/model/architecture.h"

namespace shardd::infer {

// Some editors start a file with one, and it is no part of the text.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\uFEFF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

// A tokenizer.json, run by Hugging Face's own library.
class Tokenizer {
 public:
  explicit Tokenizer(std::string_view json);
  Tokenizer(Tokenizer&& other) noexcept;
  Tokenizer& operator=(Tokenizer&& other) noexcept;
  ~Tokenizer();

  // `add_special_tokens` lets the tokenizer put its own, such as BOS, around the text.
  std::vector<Token> Encode(std::string_view text, bool add_special_tokens) const;

 private:
  friend class Detokenizer;
  struct State;
  std::unique_ptr<State> state_;
};

// Turns tokens into text as they come, in whole characters, and leaves special tokens out.
class Detokenizer {
 public:
  // Some tokenizers drop a space at the start of a text. They keep it after some `context`.
  Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context);
  ~Detokenizer();

  // The text that this token completes.
  std::string Add(Token token);
  // What is left at the end. The bytes of an unfinished character become U+FFFD.
  std::string Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardd::infer
