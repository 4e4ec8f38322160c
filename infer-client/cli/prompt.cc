#include "infer-client/cli/prompt.h"

#include <charconv>
#include <iostream>
#include <ranges>
#include <utility>

#include "infer-client/text/chat_template.h"
#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

std::string ReadStandardInput() {
  constexpr size_t kLongest = 64 * kMiB;
  std::string text;
  text.resize_and_overwrite(kLongest + 1, [](char* into, size_t most) {
    return std::cin.read(into, static_cast<std::streamsize>(most)).gcount();
  });
  if (text.size() > kLongest)
    Fail(ErrorCode::kExhausted, "the prompt is over {}", FormatSize(kLongest));
  // A file from Windows gives the same tokens as one from here.
  return WithoutByteOrderMark(text) | std::views::split(std::string_view("\r\n")) |
         std::views::join_with('\n') | std::ranges::to<std::string>();
}

}  // namespace

void PromptFlags::AddTo(CLI::App& command, Template use) {
  use_ = use;
  CLI::Option* text =
      command.add_option("PROMPT", text_, "The text, or - to read it from standard input");
  CLI::Option* tokens = command.add_option("--tokens", tokens_, "Token ids, in place of PROMPT")
                            ->type_name("1,2,3")
                            ->excludes(text);
  CLI::Option* system =
      command.add_option("--system", system_, "A system message for the chat template")
          ->excludes(tokens);
  if (use == Template::kByDefault) {
    command.add_flag("--raw", raw_, "Do not apply the chat template")->excludes(system);
  } else {
    system->needs(command.add_flag("--chat", chat_, "Apply the chat template")->excludes(tokens));
  }
}

void PromptFlags::Check() const {
  if (!text_ && !tokens_) Fail(ErrorCode::kUsage, "give a PROMPT, or --tokens");
  if (tokens_) ParseTokens(*tokens_, "--tokens");
}

Prompt PromptFlags::Read(const Model& model, const std::optional<Tokenizer>& tokenizer) const {
  Prompt prompt;
  if (tokens_) {
    prompt.tokens = ParseTokens(*tokens_, "--tokens");
  } else {
    if (!tokenizer) Fail(ErrorCode::kNotFound, "the model has no tokenizer.json: give it --tokens");
    prompt.text = text_ == "-" ? ReadStandardInput() : text_.value_or("");
    const bool wants_chat = use_ == Template::kByDefault ? !raw_ : chat_;
    if (const auto chat = wants_chat ? ChatTemplate::Of(model.opened) : std::nullopt) {
      std::vector<Message> messages;
      if (system_) messages.push_back({.role = "system", .content = *system_});
      messages.push_back({.role = "user", .content = prompt.text});
      prompt.text = chat->Render(messages);
      prompt.is_chat = true;
    } else if (system_ || chat_) {
      Fail(ErrorCode::kNotFound, "the model has no chat template, which {} needs",
           chat_ ? "--chat" : "--system");
    }
    // A template writes its own special tokens.
    prompt.tokens = tokenizer->Encode(prompt.text, /*add_special_tokens=*/!prompt.is_chat);
  }
  if (prompt.tokens.empty()) Fail(ErrorCode::kUsage, "the prompt is empty");
  CheckInVocabulary(prompt.tokens, model);
  return prompt;
}

std::vector<Token> ParseTokens(std::string_view list, std::string_view flag) {
  const auto trimmed = [](std::string_view text, std::string_view padding) {
    text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
    return text.substr(0, text.find_last_not_of(padding) + 1);
  };
  std::vector<Token> tokens;
  // A list is often pasted from Python or from JSON.
  for (const auto part : trimmed(list, "[], \t\r\n") | std::views::split(',')) {
    const std::string_view id = trimmed(std::string_view(part), " \t\r\n");
    const auto [end, status] = std::from_chars(id.begin(), id.end(), tokens.emplace_back());
    if (status != std::errc() || end != id.end()) {
      Fail(ErrorCode::kUsage, "{} takes ids such as 1,2,3, and {:?} is not one", flag,
           id.substr(0, 40));
    }
  }
  if (tokens.empty()) Fail(ErrorCode::kUsage, "{} is empty", flag);
  return tokens;
}

void CheckInVocabulary(std::span<const Token> tokens, const Model& model) {
  const int64_t vocabulary = model.network.architecture.vocabulary();
  for (const Token token : tokens) {
    if (std::cmp_greater_equal(token, vocabulary)) {
      Fail(ErrorCode::kInvalid, "token {} is outside the model's vocabulary of {}", token,
           vocabulary);
    }
  }
}

}  // namespace shardd::infer
