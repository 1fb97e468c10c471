// The HTTP response in a WARC record, with its transfer and content encodings undone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace triax::corpus {

constexpr int64_t max_http_body_bytes = int64_t{64} << 20;

// Both are printable ASCII in lower case, and may be empty.
struct ContentType {
  std::string media_type, charset;
};

struct HttpResponse {
  int status = 0;
  std::string media_type, charset;  // as in ContentType
  std::string body;
};

// Throws DamageError with the cause. A body that the crawler stored decoded, under the original
// headers, is taken as it is. A `truncated` one gives as much as can be decoded.
HttpResponse parse_http_response(std::string_view block, bool truncated);

ContentType parse_content_type(std::string_view header_value);

// Without the spaces, tabs and line ends around it.
std::string_view trim_field(std::string_view text);

// The "Name: value" lines that WARC records and HTTP messages share.
class HeaderFields {
 public:
  // Takes a field, or the continuation of a folded one. False if the line is neither.
  bool add_line(std::string_view line);

  // `name` is in lower case.
  std::vector<std::string_view> all(std::string_view name) const;
  std::string_view first(std::string_view name) const;  // empty if there is none

 private:
  std::vector<std::pair<std::string, std::string>> fields_;
};

}  // namespace triax::corpus
