#pragma once

#include <optional>
#include <span>
#include <string>

#include "shardd/base/json.h"
#include "shardd/client/daemon.h"

namespace shardd::infer {

struct Message {
  std::string role;
  std::string content;
};

// A model's Jinja template for chats, with the variables that transformers gives it.
class ChatTemplate {
 public:
  // Nothing, if the model has none.
  static std::optional<ChatTemplate> Of(const OpenedModel& model);

  // The conversation, up to where the assistant's next words start.
  std::string Render(std::span<const Message> messages) const;

 private:
  ChatTemplate(std::string source, OrderedJson special_tokens)
      : source_(std::move(source)), special_tokens_(std::move(special_tokens)) {}

  std::string source_;
  OrderedJson special_tokens_;
};

}  // namespace shardd::infer
