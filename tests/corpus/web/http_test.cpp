#include "corpus/web/http.h"

#include <fmt/core.h>

#include "support/compressing.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

std::string body_of(std::string_view header, std::string_view body, bool truncated = false) {
  const std::string block = fmt::format("HTTP/1.1 200 OK\r\n{}\r\n\r\n{}", header, body);
  return parse_http_response(block, truncated).body;
}

std::string in_chunks(std::string_view bytes) {
  std::string chunks;
  for (size_t at = 0; at < bytes.size(); at += 250) {
    const std::string_view chunk = bytes.substr(at, 250);
    chunks += fmt::format("{:X};name=value\r\n{}\r\n", chunk.size(), chunk);
  }
  return chunks + "0\r\nExpires: never\r\n\r\n";
}

constexpr std::string_view chunked_field = "Transfer-Encoding: chunked";

TEST(Http, ReadsTheStatusAndTheType) {
  const HttpResponse response = parse_http_response(
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 404\nnot a field\ncontent-TYPE: Text/HTML;\n"
      " Charset=\"Shift_JIS\"\n\nbody\n\n",
      false);
  EXPECT_EQ(response.status, 404);
  EXPECT_EQ(response.media_type, "text/html");
  EXPECT_EQ(response.charset, "shift_jis");
  EXPECT_EQ(response.body, "body\n\n");
  for (const char* block : {"", "<html>", "HTTP/1.1 OK\r\n\r\n", "HTTP/1.1 99999999999\r\n\r\n"}) {
    EXPECT_THAT(refusal([&] { parse_http_response(block, false); }), HasSubstr("status line"));
  }
}

TEST(Http, ReadsLooseContentTypes) {
  const auto parts = [](std::string_view value) {
    const ContentType type = parse_content_type(value);
    return type.media_type + "|" + type.charset;
  };
  EXPECT_EQ(parts(""), "|");
  EXPECT_EQ(parts(" text/plain "), "text/plain|");
  EXPECT_EQ(parts("text/html charset = 'UTF-8'"), "text/html|utf-8");
  EXPECT_EQ(parts("text/html;a=b;charset=gbk, text/html"), "text/html|gbk");
  EXPECT_EQ(parts("charset=koi8-r"), "|koi8-r");
  EXPECT_EQ(parts("text/html\xff; charset="), "text/html|");
}

TEST(Http, UndoesEncodingsOrTakesTheBodyAsItIs) {
  const std::string page = random_letters(300'000);
  const std::pair<std::string, std::string> encoded[] = {
      {"GZIP", gzip_member(page)},
      {"x-gzip", gzip_member(page.substr(0, 9)) + gzip_member(page.substr(9)) + "\r\n"},
      {"deflate", deflated(page, MAX_WBITS)},
      {"deflate", deflated(page, -MAX_WBITS)},
      {"zstd", zstd_frame(page)},
      {"zstd, gzip", gzip_member(zstd_frame(page))}};
  for (const auto& [name, body] : encoded) {
    SCOPED_TRACE(name);
    const std::string header = fmt::format("Content-Encoding: {}\r\n{}", name, chunked_field);
    EXPECT_TRUE(body_of(header, in_chunks(body)) == page);
    EXPECT_TRUE(body_of(header, body) == page);
    EXPECT_TRUE(body_of(header, page) == page);
    EXPECT_EQ(body_of(header, ""), "");

    const std::string cut = body.substr(0, body.size() * 3 / 4);
    EXPECT_THAT(refusal([&] { body_of(header, cut); }), HasSubstr("cut off"));
    const std::string start = body_of(header, in_chunks(body).substr(0, cut.size()), true);
    EXPECT_GT(start.size(), 100'000);
    EXPECT_TRUE(page.starts_with(start));
  }
}

TEST(Http, UndoesBrotli) {
  const std::string body(
      "\x1b\x7e\x00\xf8\x1d\xa9\x51\x9f\x3b\xa6\x92\x07\x0d\x2e\xd9\x40\xde\xca\xa7\xac\x04\xc9\xad"
      "\x0e\x40\x66\x66\xe5\x08\x01",
      30);
  std::string page = "<p>";
  for (int i = 0; i < 20; ++i) page += "hello ";
  page += "</p>";
  EXPECT_EQ(body_of("Content-Encoding: br", body), page);
  EXPECT_EQ(body_of("Content-Encoding: br", page), page);
  EXPECT_THAT(refusal([&] { body_of("Content-Encoding: br", body.substr(0, 12)); }),
              HasSubstr("br data is cut off"));
}

TEST(Http, TellsChunksFromTextThatStartsWithANumber) {
  for (const char* text : {"2020", "2020\r\nwas a year", "a\r\nlong line of text", "0\n1\n2\n"}) {
    EXPECT_EQ(body_of(chunked_field, text), text);
  }
  EXPECT_EQ(body_of(chunked_field, "2\nab\n1 \nc\n"), "abc");
  EXPECT_EQ(body_of(chunked_field, "0\r\n\r\n"), "");
  EXPECT_EQ(body_of(chunked_field, "2\r\nab\r\n9\r\ncd", true), "abcd");
  EXPECT_THAT(refusal([] { body_of(chunked_field, "2\r\nab\r\n9\r\ncd"); }), HasSubstr("cut off"));
  EXPECT_THAT(refusal([] { body_of(chunked_field, "2\r\nab\r\nx\r\n"); }), HasSubstr("damaged"));
}

TEST(Http, RefusesDamagedAndEndlessBodies) {
  const auto cause = [](const std::string& body) {
    return refusal([&] { body_of("Content-Encoding: gzip", body); });
  };
  std::string body = gzip_member(std::string(1 << 20, 'x'));
  std::string endless;
  for (int i = 0; i < 1000; ++i) endless += body;
  EXPECT_THAT(cause(endless), HasSubstr("limit of 64 MiB"));
  body[body.size() - 6] ^= 1;
  EXPECT_THAT(cause(body), HasSubstr("gzip data is damaged"));
}

}  // namespace
}  // namespace triax::testing
