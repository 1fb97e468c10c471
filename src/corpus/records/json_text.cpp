#include "corpus/records/json_text.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/byte_source.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

static_assert(json_padding >= simdjson::SIMDJSON_PADDING);

// Python writes NaN, Infinity, integers of any length and lone surrogates, all of which simdjson
// refuses. Only the text matters, so in other fields they become 0 or an empty string.
std::string without_oddities(std::string_view record, const std::string& field) {
  const std::string quoted_field = '"' + field + '"';
  std::string_view last_string;
  constexpr size_t longest_integer = 18;
  std::string plain;
  while (!record.empty()) {
    size_t size = std::clamp<size_t>(record.find_first_of("\"{}[]:, \t\n"), 1, record.size());
    if (record[0] == '"') {
      while (size < record.size() && record[size] != '"') size += record[size] == '\\' ? 2 : 1;
      ++size;
    }
    const std::string_view word = record.substr(0, size);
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
    record.remove_prefix(word.size());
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

std::string describe_fields(simdjson::dom::object record) {
  constexpr size_t most_fields = 20;
  constexpr size_t longest_name = 60;
  std::vector<std::string> names;
  for (const auto field : record) {
    if (names.size() == most_fields) {
      names.emplace_back("more");
      break;
    }
    names.push_back(fmt::format("\"{:.{}}\"", field.key, longest_name));
  }
  return names.empty() ? "none" : format_list(names, "and");
}

std::string_view in_its_own_case(const std::string& name, simdjson::dom::object record) {
  for (const auto field : record) {
    if (ascii_lowered(field.key) == ascii_lowered(name)) return field.key;
  }
  return name;
}

}  // namespace

struct JsonTextReader::Parser : simdjson::dom::parser {};

JsonTextReader::JsonTextReader(std::string field, std::string setting)
    : field_(std::move(field)), setting_(std::move(setting)), parser_(std::make_unique<Parser>()) {}

JsonTextReader::~JsonTextReader() = default;

std::string_view JsonTextReader::text_of(std::string_view record) {
  // Joining files leaves their byte-order marks at the starts of lines.
  if (record.starts_with(utf8_byte_order_mark)) record.remove_prefix(utf8_byte_order_mark.size());
  simdjson::dom::element root;
  simdjson::error_code error = parser_->parse(record.data(), record.size(), false).get(root);
  if (error != simdjson::SUCCESS)
    error = parser_->parse(without_oddities(record, field_)).get(root);
  if (error == simdjson::MEMALLOC) throw Error("out of memory for a JSON record");
  if (error != simdjson::SUCCESS) throw DamageError("{}", describe_json_error(error));

  simdjson::dom::object object;
  if (root.get(object) != simdjson::SUCCESS) {
    throw DamageError("the record is not a JSON object; write it as {{\"{}\": \"...\"}}", field_);
  }
  simdjson::dom::element value;
  field_used_ = field_;
  if (object[field_].error() != simdjson::SUCCESS) field_used_ = in_its_own_case(field_, object);
  if (object[field_used_].get(value) != simdjson::SUCCESS) {
    throw DamageError("the record has no field \"{}\" (it has {}); name one with {}", field_,
                      describe_fields(object), setting_);
  }
  if (!value.is_string()) {
    throw DamageError("the field \"{}\" is {:.40}, not a string; repair it or use {}", field_,
                      simdjson::minify(value), setting_);
  }
  return value.get_string().value_unsafe();
}

}  // namespace triax::corpus
