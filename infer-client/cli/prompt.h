#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infer-client/cli/commands.h"
#include "infer-client/engine/model.h"

namespace shardd::infer {

struct Prompt {
  std::string text;  // As it was tokenized. Empty if it came as tokens.
  std::vector<Token> tokens;
  bool is_chat = false;
};

// A prompt as text, from standard input or as token ids.
class PromptFlags {
 public:
  // Whether the chat template applies unless `--raw` is given, or only with `--chat`.
  enum class Template : uint8_t { kByDefault, kOnRequest };

  void AddTo(CLI::App& command, Template use);
  // Fails on a wrong call, before anything slow is done.
  void Check() const;
  bool is_text() const { return text_.has_value(); }
  Prompt Read(const Model& model, const std::optional<Tokenizer>& tokenizer) const;

 private:
  std::optional<std::string> text_;
  std::optional<std::string> tokens_;
  std::optional<std::string> system_;
  bool raw_ = false;
  bool chat_ = false;
  Template use_ = Template::kByDefault;
};

// Reads "1,2,3", as the value of `flag`.
std::vector<Token> ParseTokens(std::string_view list, std::string_view flag);
void CheckInVocabulary(std::span<const Token> tokens, const Model& model);

}  // namespace shardd::infer
