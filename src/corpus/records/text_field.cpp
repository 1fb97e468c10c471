#include "corpus/records/text_field.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/python_json.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

static_assert(json_padding >= simdjson::SIMDJSON_PADDING);

std::string_view describe_json_error(simdjson::error_code error) {
  switch (error) {
    case simdjson::UTF8_ERROR:
      return "the record is not valid UTF-8; convert the file to UTF-8";
    case simdjson::STRING_ERROR:
      return "a JSON string has a bad escape or a lone surrogate such as \\ud800; repair it";
    case simdjson::UNESCAPED_CHARS:
      return "a JSON string has a raw tab, line break or other control character; escape it";
    case simdjson::UNCLOSED_STRING:
      return "a JSON string is not closed; write each record whole on one line";
    case simdjson::DEPTH_ERROR:
      return "the JSON is nested deeper than the limit of 1,024; flatten it";
    default:
      return "the record is not valid JSON; write one whole object on each line";
  }
}

std::string describe_fields(const std::vector<std::string>& keys) {
  constexpr size_t most_fields = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < keys.size() && i <= most_fields; ++i) {
    names.push_back(i < most_fields ? fmt::format("\"{:.60}\"", keys[i]) : "more");
  }
  return names.empty() ? "none" : format_list(names, "and");
}

std::string_view chat_advice(const std::vector<std::string>& keys) {
  const auto found = std::ranges::find_first_of(keys, conversation_fields, {}, ascii_lowered);
  return found == keys.end() ? "" : ", or read conversations with triax tokenize --chat";
}

}  // namespace

struct TextField::Parser : simdjson::dom::parser {};

TextField::TextField(std::string name, std::string setting)
    : name_(std::move(name)), setting_(std::move(setting)), parser_(std::make_unique<Parser>()) {}

TextField::~TextField() = default;

std::string_view TextField::text_of(const RawRecord& record, bool is_padded) {
  if (record.kind == RawRecord::Kind::row) return text_of_row(record.row);
  return text_of_json(record.text, is_padded);
}

std::string_view TextField::text_of_json(std::string_view json, bool is_padded) {
  // Joining files leaves their byte-order marks at the starts of lines.
  if (json.starts_with(utf8_byte_order_mark)) json.remove_prefix(utf8_byte_order_mark.size());
  simdjson::dom::element root;
  simdjson::error_code error = parser_->parse(json.data(), json.size(), !is_padded).get(root);
  if (error != simdjson::SUCCESS) {
    error = parser_->parse(without_python_extensions(json, name_)).get(root);
  }
  if (error == simdjson::MEMALLOC) throw Error("out of memory for a JSON record");
  if (error != simdjson::SUCCESS) throw DamageError("{}", describe_json_error(error));

  simdjson::dom::object object;
  if (root.get(object) != simdjson::SUCCESS) {
    throw DamageError("the record is not a JSON object; write it as {{\"{}\": \"...\"}}", name_);
  }
  simdjson::dom::element value;
  int found = 0;
  for (auto field = object.begin(), end = object.end(); field != end; ++field) {
    if (field.key_equals(name_) && found++ == 0) value = field.value();
  }
  if (found == 1) {
    other_spelling_.clear();
  } else {
    std::vector<std::string> keys;
    for (const auto field : object) keys.emplace_back(field.key);
    value = object[keys[find_among(keys)]].value_unsafe();
  }
  if (!value.is_string()) refuse_value(simdjson::minify(value));
  return value.get_string().value_unsafe();
}

std::string_view TextField::text_of_row(const Value& row) {
  for (size_t i = 0; i < row.items.size(); ++i) {
    if (find_invalid_utf8(row.keys[i]) || find_invalid_utf8(row.items[i].text)) {
      throw DamageError("{}", describe_json_error(simdjson::UTF8_ERROR));
    }
  }
  const Value& cell = row.items[find_among(row.keys)];
  if (cell.kind != Value::Kind::text) refuse_value(cell.text);
  return cell.text;
}

size_t TextField::find_among(const std::vector<std::string>& keys) {
  auto found = std::ranges::find(keys, name_);
  if (found == keys.end()) found = std::ranges::find(keys, ascii_lowered(name_), ascii_lowered);
  if (found == keys.end()) {
    throw DamageError("the record has no field \"{}\" (it has {}); name one with {}{}", name_,
                      describe_fields(keys), setting_, chat_advice(keys));
  }
  const bool is_exact = *found == name_;
  const auto twin = std::find_if(found + 1, keys.end(), [&](const std::string& key) {
    return is_exact ? key == name_ : ascii_lowered(key) == ascii_lowered(name_);
  });
  if (twin != keys.end()) {
    throw DamageError("{}", describe_twin_keys(keys, found - keys.begin(), twin - keys.begin()));
  }
  other_spelling_ = *found;
  return found - keys.begin();
}

void TextField::refuse_value(std::string_view json) const {
  throw DamageError("the field \"{}\" is {:.40}, not a string; repair it or use {}{}", name_, json,
                    setting_, chat_advice({name_}));
}

}  // namespace triax::corpus
