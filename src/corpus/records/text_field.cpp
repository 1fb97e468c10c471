#include "corpus/records/text_field.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

static_assert(json_padding >= simdjson::SIMDJSON_PADDING);

// Python writes NaN, Infinity, integers of any length and lone surrogates, all of which simdjson
// refuses. Only the text matters, so in other fields they become 0 or an empty string.
std::string without_python_extensions(std::string_view record, const std::string& field) {
  const std::string quoted_field = '"' + field + '"';
  std::string_view last_string;
  constexpr size_t longest_integer = 18;
  std::string plain;
  while (!record.empty()) {
    const std::string_view word = take_json_token(record);
    const std::string_view digits = word.substr(word.starts_with('-') ? 1 : 0);
    const bool huge = digits.size() > longest_integer &&
                      digits.find_first_not_of("0123456789") == std::string_view::npos;
    const auto has = [](std::string_view text, std::string_view part) {
      return text.find(part) != std::string_view::npos;
    };
    const bool may_be_text = last_string == quoted_field || has(last_string, "\\");
    if (word.starts_with('"') && !may_be_text && (has(word, "\\ud") || has(word, "\\uD"))) {
      plain += R"("")";
    } else {
      plain += huge || word == "NaN" || digits == "Infinity" ? "0" : word;
    }
    if (word.starts_with('"')) last_string = word;
  }
  return plain;
}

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

}  // namespace

std::string_view take_json_token(std::string_view& json) {
  size_t size = std::max<size_t>(json.find_first_of("\"{}[]:, \t\n"), 1);
  for (size_t end = 0; json[0] == '"';) {
    end = json.find('"', end + 1);
    size = std::min(end, json.size()) + 1;
    // A quote after an odd number of backslashes is part of the string.
    if (size > json.size() || (end - json.find_last_not_of('\\', end - 1)) % 2 == 1) break;
  }
  const std::string_view token = json.substr(0, size);
  json.remove_prefix(token.size());
  return token;
}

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
  if (object[name_].get(value) == simdjson::SUCCESS) {
    name_used_ = name_;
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
    throw DamageError("the record has no field \"{}\" (it has {}); name one with {}", name_,
                      describe_fields(keys), setting_);
  }
  name_used_ = *found;
  return found - keys.begin();
}

void TextField::refuse_value(std::string_view json) const {
  throw DamageError("the field \"{}\" is {:.40}, not a string; repair it or use {}", name_, json,
                    setting_);
}

}  // namespace triax::corpus
