#include "infer-client/text/tokenizer.h"

#include <algorithm>

#include "infer-client/text/bridge_call.h"

namespace shardd::infer {
namespace {

constexpr std::string_view kCannotDecode = "cannot turn the tokens into text";

rust::Slice<const Token> TokensForRust(std::span<const Token> tokens) {
  return {tokens.data(), tokens.size()};
}

}  // namespace

struct Tokenizer::State {
  rust::Box<bridge::Tokenizer> tokenizer;
};

Tokenizer::Tokenizer(std::string_view json)
    : state_(std::make_unique<State>(CallBridge("cannot load tokenizer.json", [&] {
        return bridge::load_tokenizer(BytesForRust(WithoutByteOrderMark(json)));
      }))) {}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::Encode(std::string_view text, bool add_special_tokens) const {
  const rust::Vec<Token> tokens = CallBridge("cannot tokenize the prompt", [&] {
    return state_->tokenizer->encode(BytesForRust(text), add_special_tokens);
  });
  return {tokens.begin(), tokens.end()};
}

struct Detokenizer::State {
  const bridge::Tokenizer& tokenizer;
  rust::Box<bridge::Decoder> decoder;
  std::vector<Token> unfinished;  // Those since the last piece of text.
};

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context) {
  const bridge::Tokenizer& inner = *tokenizer.state_->tokenizer;
  state_ = std::make_unique<State>(inner, inner.decoder(TokensForRust(context)));
}

Detokenizer::~Detokenizer() = default;

std::string Detokenizer::Add(Token token) {
  std::string text(CallBridge(kCannotDecode, [&] { return state_->decoder->step(token); }));
  state_->unfinished.push_back(token);
  if (!text.empty()) state_->unfinished.clear();
  return text;
}

std::string Detokenizer::Finish() {
  return std::string(CallBridge(
      kCannotDecode, [&] { return state_->tokenizer.decode(TokensForRust(state_->unfinished)); }));
}

}  // namespace shardd::infer
