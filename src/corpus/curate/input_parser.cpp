// Turns records into documents: parses JSON, decodes responses and extracts pages' main text.
#include "base/json_string.h"
#include "base/python_json.h"
#include "base/text_tools.h"
#include "corpus/curate/input_reader.h"
#include "corpus/records/text_stream.h"
#include "corpus/web/charset.h"
#include "corpus/web/http.h"
#include "corpus/web/main_text.h"

namespace triax::corpus::curate {
namespace {

std::string id_from_position(const InputRecord& record) {
  const size_t number = record.position.find(' ') + 1;  // after "byte "
  return json_string(record.file->name() + ":" + record.position.substr(number));
}

std::optional<Reason> take_page(std::string_view bytes, const std::string& charset, bool is_html,
                                Document& document) {
  std::string text = to_utf8(bytes, charset, is_html);
  if (looks_binary(text)) return "not_text";
  document.text = is_html ? main_text(text) : std::move(text);
  return std::nullopt;
}

void add_field(std::string_view name, const std::string& value, Document& document) {
  if (!value.empty()) document.fields += fmt::format(",\"{}\":{}", name, json_string(value));
}

std::optional<Reason> take_warc_record(InputRecord& record, Document& document) {
  const WarcRecord& header = record.warc;
  if (!header.id.empty()) document.id = json_string(header.id);
  if (header.type == "continuation") return "continuation";  // read with its first segment
  add_field("url", header.url, document);
  add_field("date", header.date, document);

  ContentType type = parse_content_type(header.content_type);
  if (type.media_type == "application/http" || record.bytes.starts_with("HTTP/")) {
    HttpResponse response = parse_http_response(record.bytes, header.truncated);
    if (response.status / 100 != 2) return "http_status";
    type = {std::move(response.media_type), std::move(response.charset)};
    record.bytes = std::move(response.body);
  }
  const bool is_plain = type.media_type == "text/plain" || header.type == "conversion";
  const bool is_html = type.media_type == "text/html" ||
                       type.media_type == "application/xhtml+xml" ||
                       (header.type != "conversion" && starts_as_html(record.bytes));
  if (!is_plain && !is_html) return "not_text";
  return take_page(record.bytes, type.charset, is_html, document);
}

void take_plain_text(InputRecord& record, Document& document) {
  if (const auto invalid = find_invalid_byte(record.bytes, std::stoll(record.position))) {
    record.position = std::to_string(invalid->line);
    throw DamageError(invalid->message);
  }
  document.text = std::move(record.bytes);
}

// `key` and `value` are JSON, and `name` is what the key spells.
void add_member(std::string_view name, std::string_view key, std::string_view value,
                Document& document) {
  if (name != "id") {
    document.fields.append(",").append(name == "text" ? R"("original_text")" : key) += ':';
    document.fields += value;
  } else if (value != "null" && value != R"("")") {
    document.id = value;
  }
}

std::string spelled_name(std::string_view key) {
  try {
    if (key.find('\\') != std::string_view::npos) return parse_json_value(key).text;
    return std::string(key.substr(1, key.size() - 2));
  } catch (const InputError&) {
    return std::string(key);  // a lone surrogate
  }
}

void take_row(InputRecord& record, TextField& field, Document& document) {
  const RawRecord raw{.kind = RawRecord::Kind::row, .row = std::move(record.row)};
  document.text = field.text_of(raw, /*is_padded=*/false);
  for (size_t i = 0; i < raw.row.keys.size(); ++i) {
    const std::string& name = raw.row.keys[i];
    if (name == field.name_used()) continue;
    const Value& cell = raw.row.items[i];
    const std::string value = cell.kind == Value::Kind::json ? cell.text : json_string(cell.text);
    add_member(name, json_string(name), value, document);
  }
}

void take_json(const InputRecord& record, TextField& field, Document& document) {
  const std::string_view json(record.bytes.data(), record.bytes.size() - json_padding);
  document.text = field.text_of({.text = json}, /*is_padded=*/true);
  take_members(json, field.name_used(), document);
}

}  // namespace

void take_members(std::string_view json, std::string_view text_field, Document& document) {
  std::string value;
  for (size_t quote = 0; (quote = json.find('"')) != std::string_view::npos;) {
    json.remove_prefix(quote);
    const std::string_view key = take_json_token(json);
    const std::string name = spelled_name(key);
    const bool is_text = name == text_field;
    json.remove_prefix(json.find(':') + 1);
    value.clear();
    for (int64_t depth = 0; !json.empty();) {
      const std::string_view token = take_json_token(json);
      if (depth == 0 && (token == "," || token == "}")) break;
      if (token == "{" || token == "[") ++depth;
      if (token == "}" || token == "]") --depth;
      if (!is_text && static_cast<uint8_t>(token[0]) > ' ') value += token;  // on one line
    }
    if (!is_text) add_member(name, key, value, document);
  }
}

std::optional<Reason> parse_document(InputRecord& record, TextField& field, Document& document) {
  using Kind = InputRecord::Kind;
  document.id = id_from_position(record);
  std::optional<Reason> reason;
  if (record.kind == Kind::damage) throw DamageError(record.bytes);
  if (record.kind == Kind::json) take_json(record, field, document);
  if (record.kind == Kind::row) take_row(record, field, document);
  if (record.kind == Kind::text) take_plain_text(record, document);
  if (record.kind == Kind::html) reason = take_page(record.bytes, "", /*is_html=*/true, document);
  if (record.kind == Kind::warc) reason = take_warc_record(record, document);
  return !reason && strip(document.text).empty() ? "empty" : reason;
}

}  // namespace triax::corpus::curate
