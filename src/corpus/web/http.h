// The HTTP response in a WARC record, with its transfer and content encodings undone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

}  // namespace triax::corpus
