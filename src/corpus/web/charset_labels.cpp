// What a page says about its character set, and what browsers take that to mean.
#include <unicode/ucnv.h>

#include <string>
#include <unordered_map>

#include "corpus/web/ascii.h"
#include "corpus/web/charset.h"
#include "corpus/web/html_lexer.h"

namespace triax::corpus {
namespace {

// Browsers look at 1,024 bytes first, but start again when they meet a later declaration.
constexpr size_t declaration_window = 64 << 10;

// The encodings that browsers read. ICU knows their aliases.
constexpr std::string_view web_encodings =
    "UTF-8 UTF-16LE UTF-16BE windows-1250 windows-1251 windows-1252 windows-1253 windows-1254 "
    "windows-1255 windows-1256 windows-1257 windows-1258 windows-874 windows-949 ISO-8859-2 "
    "ISO-8859-3 ISO-8859-4 ISO-8859-5 ISO-8859-6 ISO-8859-7 ISO-8859-8 ISO-8859-10 ISO-8859-13 "
    "ISO-8859-14 ISO-8859-15 KOI8-R KOI8-U IBM866 macintosh x-mac-cyrillic GB18030 Big5-HKSCS "
    "Shift_JIS EUC-JP ISO-2022-JP";

// The labels that ICU lacks, or takes for a smaller encoding than browsers do.
constexpr std::pair<std::string_view, std::string_view> browser_labels[] = {
    {"UTF-8", "x-unicode20utf8 utf8mb4"},
    {"UTF-16LE", "utf-16 unicodefeff"},
    {"UTF-16BE", "unicodefffe"},
    {"windows-1250", "win-1250"},
    {"windows-1251", "win-1251"},
    {"windows-1252", "iso-8859-1 us-ascii x-user-defined"},
    {"windows-1254", "iso-8859-9"},
    {"windows-874", "dos-874 iso-8859-11"},
    {"windows-949", "euc-kr cp949 uhc"},
    {"ISO-8859-6", "csiso88596e csiso88596i"},
    {"ISO-8859-8", "csiso88598e csiso88598i visual logical"},
    {"KOI8-R", "koi"},
    {"KOI8-U", "koi8-ru"},
    {"x-mac-cyrillic", "x-mac-ukrainian"},
    {"GB18030", "gbk gb2312 gb_2312-80"},
    {"Big5-HKSCS", "big5 cn-big5"},
};

// The same for all of an encoding's aliases, however they are punctuated.
std::string label_key(std::string_view label) {
  if (equals_folded(label.substr(0, 2), "x-")) label.remove_prefix(2);
  UErrorCode status = U_ZERO_ERROR;
  const char* converter = ucnv_getAlias(std::string(label).c_str(), 0, &status);
  std::string key;
  for (const char c : converter != nullptr ? converter : label) {
    if (is_ascii_alphanumeric(c)) key += fold_ascii(c);
  }
  return key;
}

// The encoding named after `key` in "text/html; charset=koi8-r" or `encoding="koi8-r"`.
std::string_view encoding_after(std::string_view text, std::string_view key) {
  const size_t found = find_folded(text, key);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.find_first_not_of(" \t=\"'", found + key.size()), text.size()));
  return encoding_of_label(text.substr(0, text.find_first_of(" \t\r\n;\"'")));
}

std::string_view encoding_in_meta(HtmlLexer& lexer) {
  std::string_view in_content;
  bool is_content_type = false;
  for (HtmlAttribute attribute; lexer.next_attribute(attribute);) {
    if (equals_folded(attribute.name, "charset")) return encoding_of_label(attribute.value);
    if (equals_folded(attribute.name, "content")) {
      in_content = encoding_after(attribute.value, "charset");
    }
    is_content_type |= equals_folded(attribute.value, "content-type");
  }
  return is_content_type ? in_content : std::string_view();
}

}  // namespace

std::string_view encoding_of_label(std::string_view label) {
  static const auto encodings = [] {
    std::unordered_map<std::string, std::string_view> table;
    for_each_listed(web_encodings, [&](std::string_view name) { table[label_key(name)] = name; });
    for (const auto& row : browser_labels) {
      for_each_listed(row.second,
                      [&](std::string_view alias) { table[label_key(alias)] = row.first; });
    }
    return table;
  }();
  const auto found = encodings.find(label_key(label));
  return found == encodings.end() ? std::string_view() : found->second;
}

std::string_view encoding_in_markup(std::string_view html) {
  html = html.substr(0, declaration_window);
  HtmlLexer lexer(html);
  for (HtmlToken token; (token = lexer.next()).kind != HtmlToken::Kind::finished;) {
    if (token.kind != HtmlToken::Kind::start_tag) continue;
    if (equals_folded(token.text, "script")) lexer.raw_text("script");
    if (!equals_folded(token.text, "meta")) continue;
    if (const auto encoding = encoding_in_meta(lexer); !encoding.empty()) return encoding;
  }
  if (!html.starts_with("<?xml")) return {};
  return encoding_after(html.substr(0, html.find('>')), "encoding");
}

}  // namespace triax::corpus
