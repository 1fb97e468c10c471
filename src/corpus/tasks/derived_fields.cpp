#include "corpus/tasks/derived_fields.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text_tools.h"

namespace triax::corpus {
namespace {

// A table's cell may spell an object or a list.
std::optional<Value> step_into(Value value, std::string_view step) {
  if (value.kind == Value::Kind::text && value.text.starts_with('{'))
    value = parse_printed_object(value.text);
  if (step[0] == '.') {
    const Value* member = value.find(step.substr(1));
    return member != nullptr ? std::optional(*member) : std::nullopt;
  }
  if (value.kind == Value::Kind::text) value = parse_printed_list(value.text).value_or(Value());
  const int64_t index = parse_whole_number(step.substr(1, step.size() - 2)).value_or(-1);
  if (value.kind != Value::Kind::list || index < 0 || index >= std::ssize(value.items))
    return std::nullopt;
  return value.items[index];
}

std::string filtered(std::string_view text, std::string_view filter) {
  if (filter == "strip") return std::string(strip(text));
  if (filter == "lstrip")
    return strip(text).empty() ? "" : std::string(strip(text).begin(), text.end());
  if (filter == "words") return replace_all(text, "_", " ");
  throw InputError("the task's filter \"{}\" is unknown; use strip, lstrip or words",
                   printable(filter));
}

}  // namespace

std::string_view root_field(std::string_view name) {
  return strip(name.substr(0, name.find_first_of(".[|")));
}

void derive_field(const std::string& name, Value& record) {
  if (root_field(name) == name || record.find(name) != nullptr) return;
  const size_t bar = name.rfind('|');
  const size_t last = bar != std::string::npos ? bar : name.find_last_of(".[");
  const std::string outer(strip(std::string_view(name).substr(0, last)));
  derive_field(outer, record);
  const Value* value = record.find(outer);
  const std::string_view step = std::string_view(name).substr(last);
  if (bar != std::string::npos) {
    // Empty text turns null in a table that has been through pandas.
    const bool is_null = value == nullptr && std::ranges::count(record.keys, outer) > 0;
    record.set(name,
               Value::of(filtered(is_null ? "" : record.text_at(outer), strip(step.substr(1)))));
  } else if (value != nullptr) {
    if (std::optional<Value> inner = step_into(*value, step)) record.set(name, std::move(*inner));
  }
}

}  // namespace triax::corpus
