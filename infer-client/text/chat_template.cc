#include "infer-client/text/chat_template.h"

#include "infer-client/text/bridge_call.h"
#include "infer-client/text/tokenizer.h"

namespace shardd::infer {
namespace {

Json SettingsIn(const OpenedModel& model, const std::string& file) {
  const std::string* text = model.FindFile(file);
  return text != nullptr ? ParseJsonObject(*text, file) : Json::object();
}

// It is a string, or a list of named templates.
std::optional<std::string> SourceIn(const Json& settings) {
  const Json source = settings.value("chat_template", Json());
  if (source.is_null()) return std::nullopt;
  if (source.is_string()) return source.get<std::string>();
  for (const Json& named : source) {
    if (named.is_object() && named.value("name", Json()) == "default" &&
        named.value("template", Json()).is_string()) {
      return named["template"].get<std::string>();
    }
  }
  Fail(ErrorCode::kInvalid, "chat_template is neither a string nor a list with a default in it");
}

// A special token is its text, or an object that holds that.
void AddSpecialTokens(const Json& settings, OrderedJson& tokens) {
  for (const auto& [key, value] : settings.items()) {
    if (!key.ends_with("_token")) continue;
    const Json text = value.is_object() ? value.value("content", Json()) : value;
    if (text.is_string()) tokens[key] = text.get<std::string>();
  }
}

}  // namespace

std::optional<ChatTemplate> ChatTemplate::Of(const OpenedModel& model) {
  const Json settings = SettingsIn(model, "tokenizer_config.json");
  const std::string* file = model.FindFile("chat_template.jinja");
  std::optional<std::string> source = file != nullptr ? *file : SourceIn(settings);
  if (!source) source = SourceIn(SettingsIn(model, "chat_template.json"));
  if (!source) return std::nullopt;

  OrderedJson tokens = OrderedJson::object();
  AddSpecialTokens(SettingsIn(model, "special_tokens_map.json"), tokens);
  AddSpecialTokens(settings, tokens);
  return ChatTemplate(std::move(*source), std::move(tokens));
}

std::string ChatTemplate::Render(std::span<const Message> messages) const {
  OrderedJson variables = special_tokens_;
  variables["add_generation_prompt"] = true;
  variables["tools"] = variables["documents"] = nullptr;
  for (const Message& message : messages) {
    variables["messages"].push_back({{"role", message.role}, {"content", message.content}});
  }
  const std::string json = CallBridge("the prompt is not UTF-8", [&] { return variables.dump(); });
  return std::string(CallBridge("the model's chat template failed", [&] {
    return bridge::render_template(BytesForRust(WithoutByteOrderMark(source_)), BytesForRust(json));
  }));
}

}  // namespace shardd::infer
