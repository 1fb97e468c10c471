#include "corpus/web/http.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/text_tools.h"
#include "corpus/records/byte_source.h"
#include "corpus/records/decompressor.h"

namespace triax::corpus {
namespace {

constexpr size_t max_http_header_bytes = size_t{1} << 20;
constexpr size_t max_http_codings = 4;

// Takes what comes before the first `separator`, or everything, off the front of `text`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// The first word, past any quote, in lower case.
std::string first_http_token(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\"'"), text.size()));
  const auto ends_token = [](unsigned char letter) {
    return letter <= ' ' || letter > '~' || letter == '"' || letter == '\'' || letter == ',' ||
           letter == ';';
  };
  return ascii_lowered({text.begin(), std::ranges::find_if(text, ends_token)});
}

int take_http_status(std::string_view& block) {
  block.remove_prefix(std::min(block.find_first_not_of("\r\n"), block.size()));
  std::string_view line = take_until(block, '\n');
  const bool is_http = ascii_lowered(take_until(line, ' ').substr(0, 5)) == "http/";
  line = trim_field(line);
  int status = 0;
  std::from_chars(line.data(), line.data() + line.size(), status);
  if (!is_http || status < 100 || status > 999) {
    throw DamageError("the response does not start with an HTTP status line");
  }
  return status;
}

// Servers send all kinds of lines, and browsers pass over those that are not fields.
HeaderFields take_http_fields(std::string_view& block) {
  HeaderFields fields;
  const size_t size = block.size();
  while (!block.empty()) {
    const std::string_view line = take_until(block, '\n');
    if (line.empty() || line == "\r") break;
    if (size - block.size() > max_http_header_bytes) {
      throw DamageError("the HTTP header is longer than the limit of 1 MiB");
    }
    fields.add_line(line);
  }
  return fields;
}

// In the order in which to undo them.
std::vector<std::string> http_codings(const HeaderFields& fields) {
  std::vector<std::string> codings;
  for (const std::string_view name : {"content-encoding", "transfer-encoding"}) {
    for (std::string_view list : fields.all(name)) {
      while (!list.empty()) {
        std::string coding = first_http_token(take_until(list, ','));
        if (!coding.empty() && coding != "identity") codings.push_back(std::move(coding));
        if (codings.size() > max_http_codings) {
          throw DamageError("the body has more than {} encodings", max_http_codings);
        }
      }
    }
  }
  std::ranges::reverse(codings);
  return codings;
}

std::optional<size_t> take_chunk_size(std::string_view& body) {
  std::string_view line = take_until(body, '\n');
  const std::string_view digits = trim_field(take_until(line, ';'));
  size_t size = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), size, 16);
  if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) return std::nullopt;
  return size;
}

// What may follow the last chunk: nothing, a blank line or trailing fields.
bool is_chunk_trailer(std::string_view rest) {
  const std::string_view line = take_until(rest, '\n');
  return trim_field(line).empty() || line.find(':') != std::string_view::npos;
}

// Nothing if the body is not in chunks after all, which shows in the first one.
std::optional<std::string> join_chunks(std::string_view body, bool truncated) {
  if (body.find('\n') == std::string_view::npos) return std::nullopt;
  std::string joined;
  // A missing last chunk is forgiven, as it holds no data.
  while (!body.empty()) {
    const bool first = joined.empty();
    const std::optional<size_t> size = take_chunk_size(body);
    if (size == 0 && (!first || is_chunk_trailer(body))) break;
    const std::string_view chunk = body.substr(0, size.value_or(0));
    body.remove_prefix(chunk.size());
    const bool cut_off = size && chunk.size() < *size;
    const bool closed = trim_field(take_until(body, '\n')).empty();
    if (!size || !closed || (cut_off && !truncated)) {
      if (first && !chunk.starts_with(member_magic(Coding::gzip))) return std::nullopt;
      if (truncated) break;
      throw DamageError("the body's chunks are {}", cut_off ? "cut off" : "damaged");
    }
    joined += chunk;
  }
  return joined;
}

// Servers send "deflate" both with zlib's wrapper, as they should, and without.
std::optional<Coding> coding_named(std::string_view name, std::string_view body) {
  if (name == "gzip" || name == "x-gzip") return Coding::gzip;
  if (name == "br") return Coding::brotli;
  if (name == "zstd") return Coding::zstd;
  if (name != "deflate") return std::nullopt;
  if (body.starts_with(member_magic(Coding::gzip))) return Coding::gzip;
  const auto byte = [&](size_t index) { return static_cast<unsigned char>(body[index]); };
  const bool wrapped =
      body.size() >= 2 && (byte(0) & 15) == 8 && (byte(0) << 8 | byte(1)) % 31 == 0;
  return wrapped ? Coding::zlib : Coding::raw_deflate;
}

// For codings without a signature. Compressed data soon has a byte that text has not.
bool may_be_stored_decoded(const HttpResponse& response) {
  const std::string& type = response.media_type;
  if (!type.empty() && !type.starts_with("text/") && !type.ends_with("xml")) return true;
  const std::string_view start = std::string_view(response.body).substr(0, 512);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return true;
  return std::ranges::none_of(start, [](unsigned char byte) {
    return byte < ' ' && (byte < '\t' || byte > '\r') && byte != '\x1b';
  });
}

// Nothing if the body is not compressed after all.
std::optional<std::string> decompress_body(const HttpResponse& response, std::string_view name,
                                           bool truncated) {
  const std::optional<Coding> coding = coding_named(name, response.body);
  if (!coding || !response.body.starts_with(member_magic(*coding))) return std::nullopt;
  Decoded decoded = decode_all(*coding, response.body, max_http_body_bytes);
  if (decoded.bytes.size() > max_http_body_bytes) {
    throw DamageError("the decoded body is larger than the limit of {} MiB",
                      max_http_body_bytes >> 20);
  }
  const bool exact = decoded.ended && decoded.unread == 0;
  if (!exact && member_magic(*coding).empty() && may_be_stored_decoded(response)) {
    return std::nullopt;
  }
  if (decoded.ended || truncated) return std::move(decoded.bytes);
  if (decoded.fault == nullptr) throw DamageError("the body's {} data is cut off", name);
  throw DamageError("the body's {} data is damaged ({})", name, decoded.fault);
}

}  // namespace

HttpResponse parse_http_response(std::string_view block, bool truncated) {
  HttpResponse response;
  HeaderFields fields;
  // Interim responses, such as "100 Continue", come before the real one.
  do {
    response.status = take_http_status(block);
    fields = take_http_fields(block);
  } while (response.status < 200 && block.starts_with("HTTP/"));

  for (const std::string_view value : fields.all("content-type")) {
    ContentType type = parse_content_type(value);
    if (!type.media_type.empty()) response.media_type = std::move(type.media_type);
    if (!type.charset.empty()) response.charset = std::move(type.charset);
  }
  response.body = block;
  for (const std::string& name : http_codings(fields)) {
    std::optional<std::string> decoded = name == "chunked"
                                             ? join_chunks(response.body, truncated)
                                             : decompress_body(response, name, truncated);
    if (decoded) response.body = std::move(*decoded);
  }
  return response;
}

ContentType parse_content_type(std::string_view header_value) {
  ContentType type{.media_type = first_http_token(header_value)};
  if (type.media_type.find('/') == std::string::npos) type.media_type.clear();
  // As loose as browsers are with a meta tag: the semicolon is often missing.
  const std::string folded = ascii_lowered(header_value);
  constexpr std::string_view key = "charset";
  for (size_t at = folded.find(key); at != std::string::npos; at = folded.find(key, at + 1)) {
    const size_t sign = folded.find_first_not_of(" \t", at + key.size());
    if (sign == std::string::npos || folded[sign] != '=') continue;
    type.charset = first_http_token(header_value.substr(sign + 1));
    break;
  }
  return type;
}

std::string_view trim_field(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool HeaderFields::add_line(std::string_view line) {
  if (line.starts_with(' ') || line.starts_with('\t')) {
    if (fields_.empty()) return false;
    std::string& value = fields_.back().second;
    const std::string_view more = trim_field(line);
    if (!value.empty() && !more.empty()) value += ' ';
    value += more;
    return true;
  }
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return false;
  fields_.emplace_back(ascii_lowered(trim_field(line.substr(0, colon))),
                       trim_field(line.substr(colon + 1)));
  return true;
}

std::vector<std::string_view> HeaderFields::all(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : fields_) {
    if (key == name) values.emplace_back(value);
  }
  return values;
}

std::string_view HeaderFields::first(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (key == name) return value;
  }
  return {};
}

}  // namespace triax::corpus
