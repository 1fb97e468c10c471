// Conversations, from the records of data sets and from requests. Faults are InputErrors without a
// place.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace triax::model {

using OrderedJson = nlohmann::ordered_json;

struct Conversation {
  // Takes a message as OpenAI or ShareGPT writes it.
  void add(const OrderedJson& message);
  void add(std::string_view role, std::string_view content);

  OrderedJson messages = OrderedJson::array();    // as templates take them
  std::vector<bool> learned;                      // by message
  OrderedJson variables = OrderedJson::object();  // the template's others, such as `tools`
};

// Text that goes through no template.
struct Completion {
  std::string prompt;
  std::string completion;
};

// A JSON object from a user, with limits on its depth and width. NaN counts as null.
OrderedJson parse_object(std::string_view text);

// Takes `messages`, `conversations`, `prompt` and `completion`, or `instruction` and `output`.
std::variant<Conversation, Completion> read_chat_record(const OrderedJson& record);

}  // namespace triax::model
