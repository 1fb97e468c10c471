#include "corpus/web/charset_labels.h"

#include <string>
#include <unordered_map>

#include "corpus/web/ascii.h"
#include "corpus/web/html_lexer.h"

namespace triax::corpus {
namespace {

// Browsers look at 1,024 bytes first, but start again when they meet a later declaration.
constexpr size_t declaration_window = 64 << 10;

// Labels are compared by their letters and digits, and an encoding's own name is one of them.
constexpr std::pair<std::string_view, std::string_view> encoding_labels[] = {
    {"UTF-8", "unicode11utf8 unicode20utf8 xunicode20utf8 utf8mb4"},
    {"UTF-16LE", "utf16 unicode ucs2 csunicode iso10646ucs2 unicodefeff"},
    {"UTF-16BE", "unicodefffe"},
    {"windows-1250", "cp1250 xcp1250 win1250"},
    {"windows-1251", "cp1251 xcp1251 win1251"},
    {"windows-1252",
     "cp1252 xcp1252 iso88591 iso885911987 latin1 l1 csisolatin1 isoir100 cp819 ibm819 ascii "
     "usascii ansix341968 xuserdefined"},
    {"windows-1253", "cp1253 xcp1253"},
    {"windows-1254", "cp1254 xcp1254 iso88599 iso885991989 latin5 l5 csisolatin5 isoir148"},
    {"windows-1255", "cp1255 xcp1255"},
    {"windows-1256", "cp1256 xcp1256"},
    {"windows-1257", "cp1257 xcp1257"},
    {"windows-1258", "cp1258 xcp1258"},
    {"windows-874", "dos874 iso885911 tis620"},
    {"ISO-8859-2", "iso885921987 latin2 l2 csisolatin2 isoir101"},
    {"ISO-8859-3", "iso885931988 latin3 l3 csisolatin3 isoir109"},
    {"ISO-8859-4", "iso885941988 latin4 l4 csisolatin4 isoir110"},
    {"ISO-8859-5", "iso885951988 cyrillic csisolatincyrillic isoir144"},
    {"ISO-8859-6",
     "iso885961987 iso88596e iso88596i csiso88596e csiso88596i arabic asmo708 ecma114 "
     "csisolatinarabic isoir127"},
    {"ISO-8859-7", "iso885971987 greek greek8 ecma118 elot928 suneugreek csisolatingreek isoir126"},
    {"ISO-8859-8",
     "iso885981988 iso88598e iso88598i csiso88598e csiso88598i hebrew visual logical "
     "csisolatinhebrew isoir138"},
    {"ISO-8859-10", "latin6 l6 csisolatin6 isoir157"},
    {"ISO-8859-13", ""},
    {"ISO-8859-14", ""},
    {"ISO-8859-15", "latin9 l9 csisolatin9"},
    {"KOI8-R", "koi koi8 cskoi8r"},
    {"KOI8-U", "koi8ru"},
    {"IBM866", "866 cp866 csibm866"},
    {"macintosh", "mac xmacroman csmacintosh"},
    {"x-mac-cyrillic", "xmacukrainian maccyrillic"},
    {"GB18030", "gbk xgbk gb2312 gb231280 csgb2312 chinese isoir58 csiso58gb231280 cp936 euccn"},
    {"Big5-HKSCS", "big5 cnbig5 csbig5 xxbig5"},
    {"Shift_JIS", "sjis xsjis csshiftjis mskanji ms932 cp932 windows31j"},
    {"EUC-JP", "xeucjp cseucpkdfmtjapanese"},
    {"ISO-2022-JP", "csiso2022jp"},
    {"windows-949",
     "euckr cseuckr korean ksc5601 ksc56011987 ksc56011989 csksc56011987 isoir149 cp949 uhc"},
};

std::string label_key(std::string_view label) {
  std::string key;
  for (const char c : label) {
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
    for (const auto& row : encoding_labels) {
      table[label_key(row.first)] = row.first;
      for_each_listed(row.second, [&](std::string_view key) { table.emplace(key, row.first); });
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
