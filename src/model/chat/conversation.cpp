#include "model/chat/conversation.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/python_json.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "model/checkpoint/checked_json.h"
#include "model/jinja/template.h"

namespace triax::model {
namespace {

// An object that keeps its keys' order takes quadratic time to fill.
constexpr size_t most_object_keys = 1000;

void check_widths(const nlohmann::json& value) {
  if (value.is_object() && value.size() > most_object_keys) {
    throw InputError("a JSON object has more than the limit of 1,000 keys");
  }
  if (value.is_structured()) std::for_each(value.begin(), value.end(), check_widths);
}

OrderedJson parse_ordered(std::string_view text) {
  if (text.starts_with(utf8_byte_order_mark)) text.remove_prefix(utf8_byte_order_mark.size());
  std::string standard;
  while (!text.empty()) {
    const std::string_view token = take_json_token(text);
    standard += token == "NaN" ? "null" : token;
  }
  check_widths(checked_json::parse(standard));
  return OrderedJson::parse(standard);
}

// The first of these fields that is not null, whatever the case of its letters.
const OrderedJson* find_field(const OrderedJson& record, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    for (const auto& [key, value] : record.items()) {
      if (!value.is_null() && ascii_lowered(strip(key)) == name) return &value;
    }
  }
  return nullptr;
}

// A table's cell holds a list as JSON, or as Python prints it.
OrderedJson unpacked(const OrderedJson& field, const char* name) {
  if (!field.is_string()) return field;
  const auto& text = field.get_ref<const std::string&>();
  if (strip(text).empty()) return nullptr;
  if (OrderedJson::accept(text)) return parse_ordered(text);
  try {
    return parse_ordered(jinja::to_utf8(jinja::to_json_text(jinja::parse_literal(text))));
  } catch (const InputError&) {
    throw InputError(R"(the field "{}" is text that spells no list; write it as JSON)", name);
  }
}

// Content may come in parts.
std::string text_of_content(const OrderedJson* content) {
  if (content == nullptr) return {};
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_structured()) return content->dump();
  std::string text;
  for (const OrderedJson& part : *content) {
    if (!part.contains("text") || !part["text"].is_string()) {
      throw InputError("a message has {}, and triax takes only text", printable(part.dump()));
    }
    text += part["text"].get<std::string>();
  }
  return text;
}

// A template would pass over a role that it does not know.
std::string role_of(const OrderedJson& message) {
  static const std::map<std::string, std::string> roles = {
      {"system", "system"}, {"developer", "system"},    {"user", "user"},
      {"human", "user"},    {"assistant", "assistant"}, {"gpt", "assistant"},
      {"bot", "assistant"}, {"model", "assistant"},     {"tool", "tool"}};
  const std::string role = text_of_content(find_field(message, {"role", "from"}));
  if (const auto found = roles.find(ascii_lowered(strip(role))); found != roles.end()) {
    return found->second;
  }
  throw InputError(R"(a message has the role "{}"; use system, user, assistant or tool)",
                   printable(role));
}

void add_messages(const OrderedJson& list, Conversation& conversation) {
  if (!list.is_array()) throw InputError("the messages are not a list");
  for (const OrderedJson& message : list) conversation.add(message);
}

std::variant<Conversation, Completion> read_pair(const OrderedJson& prompt,
                                                 const OrderedJson& completion) {
  const auto as_messages = [](const OrderedJson& field, const char* name) {
    const std::string text = field.is_string() ? field.get<std::string>() : "";
    const bool spells_messages = text.starts_with("[{") && text.ends_with("}]") &&
                                 text.find("role") < text.size() &&
                                 text.find("content") < text.size();
    return spells_messages ? unpacked(field, name) : field;
  };
  const OrderedJson first = as_messages(prompt, "prompt");
  const OrderedJson second = as_messages(completion, "completion");
  if (!first.is_array() && !second.is_array()) {
    return Completion{text_of_content(&first), text_of_content(&second)};
  }
  Conversation conversation;
  first.is_array() ? add_messages(first, conversation)
                   : conversation.add("user", text_of_content(&first));
  conversation.learned.assign(conversation.learned.size(), false);
  second.is_array() ? add_messages(second, conversation)
                    : conversation.add("assistant", text_of_content(&second));
  return conversation;
}

std::variant<Conversation, Completion> read_messages(const OrderedJson& record) {
  Conversation conversation;
  if (const OrderedJson* list = find_field(record, {"messages", "conversations", "conversation"})) {
    add_messages(unpacked(*list, "messages"), conversation);
    return conversation;
  }
  const OrderedJson* prompt = find_field(record, {"prompt"});
  const OrderedJson* completion = find_field(record, {"completion"});
  if (prompt != nullptr && completion != nullptr) return read_pair(*prompt, *completion);

  const OrderedJson* instruction = find_field(record, {"instruction"});
  const OrderedJson* output = find_field(record, {"output", "response"});
  if (instruction == nullptr || output == nullptr) {
    throw InputError(
        R"(the record has no "messages" or "conversations", nor "prompt" and "completion", nor )"
        R"("instruction" and "output"; rename its fields)");
  }
  if (find_field(record, {"history"}) != nullptr && !find_field(record, {"history"})->empty()) {
    throw InputError(R"(the field "history" is not supported; write all turns as "messages")");
  }
  const std::string input = text_of_content(find_field(record, {"input", "context"}));
  conversation.add("user",
                   text_of_content(instruction) + (strip(input).empty() ? "" : "\n\n" + input));
  conversation.add("assistant", text_of_content(output));
  return conversation;
}

}  // namespace

void Conversation::add(const OrderedJson& message) {
  if (!message.is_object()) {
    throw InputError(R"(a message is {}; write it as {{"role": ..., "content": ...}})",
                     printable(message.dump()));
  }
  const OrderedJson* content = find_field(message, {"content", "value"});
  if (content == nullptr && find_field(message, {"tool_calls"}) == nullptr) {
    throw InputError(R"(a message has no "content")");
  }
  add(role_of(message), text_of_content(content));
  // Tables give each message the keys of all the others, as nulls.
  for (const auto& [key, value] : message.items()) {
    if (!value.is_null() && !messages.back().contains(key)) messages.back()[key] = value;
  }
  const OrderedJson* weight = find_field(message, {"weight"});
  if (weight == nullptr || *weight == 1 || *weight == true) return;
  if (*weight != 0 && *weight != false) throw InputError(R"(a message's "weight" must be 0 or 1)");
  learned.back() = false;
}

void Conversation::add(std::string_view role, std::string_view content) {
  messages.push_back({{"role", role}, {"content", content}});
  learned.push_back(role == "assistant");
}

OrderedJson parse_object(std::string_view text) {
  OrderedJson object = parse_ordered(text);
  if (!object.is_object()) throw InputError("the JSON is not an object");
  return object;
}

std::variant<Conversation, Completion> read_chat_record(const OrderedJson& record) {
  std::variant<Conversation, Completion> result = read_messages(record);
  auto* conversation = std::get_if<Conversation>(&result);
  if (conversation == nullptr) return result;

  OrderedJson& messages = conversation->messages;
  const std::string system = text_of_content(find_field(record, {"system"}));
  if (!system.empty() && !messages.empty() && messages[0]["role"] != "system") {
    messages.insert(messages.begin(), OrderedJson{{"role", "system"}, {"content", system}});
    conversation->learned.insert(conversation->learned.begin(), false);
  }
  if (const OrderedJson* options = find_field(record, {"chat_template_kwargs"})) {
    const OrderedJson given = unpacked(*options, "chat_template_kwargs");
    if (given.is_object()) conversation->variables = given;
  }
  if (const OrderedJson* tools = find_field(record, {"tools"})) {
    conversation->variables["tools"] = unpacked(*tools, "tools");
  }
  return result;
}

}  // namespace triax::model
