#include "corpus/curate/parser.h"

#include <algorithm>

#include "base/json_string.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/curate/json_members.h"
#include "corpus/web/charset.h"
#include "corpus/web/http.h"
#include "corpus/web/main_text.h"

namespace triax::corpus::curate {
namespace {

std::string made_up_id(const RawRecord& record) {
  const size_t number = record.position.find(' ') + 1;  // after "byte "
  return json_string(record.file->name() + ":" + record.position.substr(number));
}

std::string_view take_page(std::string_view bytes, const std::string& charset, bool is_html,
                           Document& document) {
  std::string text = to_utf8(bytes, charset, is_html);
  if (looks_binary(text)) return "not_text";
  document.text = is_html ? main_text(text) : std::move(text);
  return {};
}

void add_field(std::string_view name, const std::string& value, Document& document) {
  if (!value.empty()) document.fields += fmt::format(",\"{}\":{}", name, json_string(value));
}

std::string_view take_warc_record(RawRecord& record, Document& document) {
  const WarcRecord& header = record.warc;
  if (!header.id.empty()) document.id = json_string(header.id);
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

void take_plain_text(RawRecord& record, Document& document) {
  if (const std::optional<size_t> offset = find_invalid_utf8(record.bytes)) {
    const auto lines = std::count(record.bytes.data(), &record.bytes[*offset], '\n');
    record.position = std::to_string(std::stoll(record.position) + lines);
    throw DamageError("the byte 0x{:02X} is not valid UTF-8; convert the file to UTF-8",
                      static_cast<uint8_t>(record.bytes[*offset]));
  }
  document.text = std::move(record.bytes);
}

}  // namespace

Parser::Parser(const Source& source) : json_(source.text_field, "the source's text_field") {}

std::string_view Parser::parse(RawRecord& record, Document& document) {
  document.id = made_up_id(record);
  const std::string_view reason = take_text(record, document);
  return reason.empty() && strip(document.text).empty() ? "empty" : reason;
}

std::string_view Parser::take_text(RawRecord& record, Document& document) {
  switch (record.kind) {
    case RawRecord::Kind::json: {
      const std::string_view json(record.bytes.data(), record.bytes.size() - json_padding);
      document.text = json_.text_of(json);
      take_members(json, json_.field_used(), document);
      return {};
    }
    case RawRecord::Kind::text:
      take_plain_text(record, document);
      return {};
    case RawRecord::Kind::html:
      return take_page(record.bytes, "", /*is_html=*/true, document);
    case RawRecord::Kind::warc:
      return take_warc_record(record, document);
    case RawRecord::Kind::damage:
      break;
  }
  throw DamageError("{}", record.bytes);
}

}  // namespace triax::corpus::curate
