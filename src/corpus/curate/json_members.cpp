#include "corpus/curate/json_members.h"

#include "base/error.h"
#include "corpus/tasks/value.h"

namespace triax::corpus::curate {
namespace {

// `json` starts with a string's opening quote.
size_t string_length(std::string_view json) {
  for (size_t end = 0; (end = json.find('"', end + 1)) != std::string_view::npos;) {
    const size_t backslashes = end - 1 - json.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 0) return end + 1;
  }
  return json.size();
}

// Takes a member's value off `json`, with the comma or brace after it. The copy is on one line.
void take_value(std::string_view& json, std::string* copy) {
  for (int64_t depth = 0; !json.empty();) {
    const char letter = json[0];
    const std::string_view token = json.substr(0, letter == '"' ? string_length(json) : 1);
    json.remove_prefix(token.size());
    if (depth == 0 && (letter == ',' || letter == '}')) return;
    if (letter == '{' || letter == '[') ++depth;
    if (letter == '}' || letter == ']') --depth;
    if (copy != nullptr && static_cast<uint8_t>(letter) > ' ') *copy += token;
  }
}

bool is_key(std::string_view quoted, std::string_view name) {
  if (quoted.find('\\') == std::string_view::npos) {
    return quoted.substr(1, quoted.size() - 2) == name;
  }
  try {
    return parse_json_value(quoted).text == name;
  } catch (const InputError&) {
    return false;  // a lone surrogate
  }
}

}  // namespace

void take_members(std::string_view record, std::string_view text_field, Document& document) {
  for (size_t quote = 0; (quote = record.find('"')) != std::string_view::npos;) {
    record.remove_prefix(quote);
    const std::string_view key = record.substr(0, string_length(record));
    record.remove_prefix(record.find(':', key.size()) + 1);
    if (is_key(key, text_field)) {
      take_value(record, nullptr);
    } else if (is_key(key, "id")) {
      std::string id;
      take_value(record, &id);
      if (id != "null" && id != R"("")") document.id = std::move(id);
    } else {
      document.fields.append(",").append(is_key(key, "text") ? R"("original_text")" : key) += ':';
      take_value(record, &document.fields);
    }
  }
}

}  // namespace triax::corpus::curate
