// Decodes the HTML entities that are left in plain text. In source code, "&sum;" takes an address
// and "&amp;" is meant as it stands, so code keeps them.
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/filters/repair.h"
#include "corpus/web/ascii.h"
#include "corpus/web/html_lexer.h"

namespace triax::corpus {
namespace {

using Strings = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Strings starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool ends_with_any(std::string_view text, Strings ends) {
  return std::ranges::any_of(ends, [&](auto end) { return text.ends_with(end); });
}

bool has_any(std::string_view text, Strings parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return text.find(part) != std::string_view::npos; });
}

bool has_html_tag(std::string_view text) {
  text = text.substr(0, text.rfind('>') + 1);
  for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
    if (is_ascii_letter(text[at + 1]) || text[at + 1] == '/') return true;
  }
  return false;
}

// What starts `text` and has an entity's form, or else nothing. Unlike in a browser, it needs the
// semicolon: "?id=1&copy=2" is more often an address.
std::string_view leading_entity(std::string_view text) {
  const auto is_in_name = [](char byte) { return is_ascii_alphanumeric(byte) || byte == '#'; };
  const size_t end = std::find_if_not(text.begin() + 1, text.end(), is_in_name) - text.begin();
  return text.substr(0, text.substr(end).starts_with(';') ? end + 1 : 0);
}

std::optional<std::string> decode_exact_entity(std::string_view entity) {
  std::string storage;
  const std::string_view decoded = decode_entities(entity, storage);
  // If the semicolon is left, at most the start of the name was known.
  if ((decoded != ";" && decoded.ends_with(';')) || decoded == "\ufffd") return std::nullopt;
  return std::string(decoded);
}

// Text that was put in capitals has "&EACUTE;". Only letters and the marks of prose are read so,
// since "R&MAP;" is likelier two names than an arrow.
std::optional<std::string> decode_entity(std::string_view entity) {
  if (auto decoded = decode_exact_entity(entity)) return decoded;
  const auto is_small = [](char byte) { return byte >= 'a' && byte <= 'z'; };
  if (entity.size() < 5 || std::ranges::any_of(entity, is_small)) return std::nullopt;
  const std::optional<std::string> small = decode_exact_entity(ascii_lowered(entity));
  if (!small) return std::nullopt;
  const int32_t code = first_character(*small).code;
  if (code != '\'' && (code < 0xa0 || code > 0x2122)) return std::nullopt;
  std::string capital;
  return icu::UnicodeString::fromUTF8(*small).toUpper(icu::Locale::getRoot()).toUTF8String(capital);
}

std::string_view without_comment(std::string_view line) {
  for (const char* start : {" //", "\t//", ";//", "/*", "  # "}) {
    line = line.substr(0, line.find(start));
  }
  return strip(line);
}

// Such as `f(`, or with `next` such as `f("`.
bool has_call(std::string_view line, Strings next) {
  for (size_t at = 0; (at = line.find('(', at + 1)) != std::string_view::npos;) {
    if (is_ascii_alphanumeric(line[at - 1]) && starts_with_any(line.substr(at + 1), next))
      return true;
  }
  return false;
}

// Such as `const name = "`.
bool assigns_literal(std::string_view line) {
  const size_t equals = line.find('=');
  return equals != std::string_view::npos && std::ranges::count(line.substr(0, equals), ' ') <= 3 &&
         starts_with_any(strip(line.substr(equals + 1)), {"\"", "'", "[", "{", "f\"", "r\"", "~"});
}

// A last semicolon may be that of "mc&sup2;" or "&#8221;", but hardly in a line that assigns.
bool is_statement(std::string_view line) {
  if (!line.ends_with(';')) return false;
  const size_t at = line.rfind('&');
  if (at != std::string_view::npos && leading_entity(line.substr(at)) == line.substr(at)) {
    const std::string_view before = line.substr(0, at);
    if (line[at + 1] == '#' || !ends_with_any(before, {" ", "=", ")", "*"})) return false;
    if (ends_with_any(strip_end(before), {".", ",", "!", "?", ";"})) return false;
  }
  constexpr size_t longest_statement = 160;
  return line.size() <= longest_statement &&
         (has_any(line, {"=", "<<", "&lt;&lt;"}) || line.starts_with("return ") ||
          (line.ends_with(");") && has_call(line, {""})));
}

bool is_code_line(std::string_view line) {
  line = without_comment(line);
  return ends_with_any(line, {"{", "; }", ";}", "};"}) || line == "}" || is_statement(line) ||
         starts_with_any(line, {"#define ", "#include ", "#!/", "return \"", "return '"}) ||
         (line.starts_with("def ") && line.ends_with(':')) || assigns_literal(line) ||
         has_call(line, {"\"", "'", "/"}) ||
         has_any(line, {"\": \"", "': '", "\" => \"", "' => '", "sed 's/", "sed -e "});
}

// As in `p = &sum;`, also inside a sentence, but not in "x = &pi;/2" or "= &pound;5".
bool takes_address(std::string_view before, std::string_view entity, std::string_view after) {
  if (!ends_with_any(before, {"=", "= ", "return ", "*)", "*) "}) || entity[1] == '#') return false;
  if (entity == "&quot;" || entity == "&apos;" || entity == "&nbsp;") return false;
  after = after.substr(0, 2);
  return strip(after).empty() || after[0] == '}' ||
         (after[0] == ' ' && (is_ascii_letter(after[1]) || has_any(after, {"}", "*", "/", "+"})));
}

// Code that was copied from a page's source, with "a &lt; b", has no bare "<", ">" or "&".
bool is_escaped_code(std::string_view line) {
  for (size_t at = 0; (at = line.find_first_of("<>&", at)) != std::string_view::npos; ++at) {
    if (line[at] != '&' || leading_entity(line.substr(at)).empty()) return false;
  }
  return !starts_with_any(strip(line), {"//", "/*", "*", "#"}) && !has_any(line, {"/&", "&/"});
}

// In prose, the entities outside backticks are decoded. In escaped code, the escapes outside its
// strings and comments are.
void append_unescaped(std::string_view line, bool is_code, std::string& result) {
  size_t copied = 0;
  size_t end = line.size();
  if (is_code) {
    const std::string_view code = without_comment(line);
    end = is_escaped_code(line) && !code.empty() ? code.end() - line.begin() : 0;
  }
  const std::string_view marks = is_code ? "&\"'`" : "&`";
  for (size_t at = 0; (at = line.find_first_of(marks, at)) < end; ++at) {
    if (line[at] != '&') {
      // A backtick after a letter stands for an apostrophe.
      if (!is_code && at > 0 && is_ascii_alphanumeric(line[at - 1])) continue;
      const std::string_view near = line.substr(at + 1, is_code ? line.size() : 200);
      const size_t size = near.find(line[at]);
      if (size != std::string_view::npos && !near.substr(size).starts_with("``")) at += size + 1;
      continue;
    }
    const std::string_view entity = leading_entity(line.substr(at));
    if (entity.empty()) continue;
    if (takes_address(line.substr(0, at), entity, line.substr(at + entity.size()))) continue;
    const std::optional<std::string> decoded = decode_entity(entity);
    if (!decoded || (is_code && !starts_with_any(*decoded, {"<", ">", "&", "\"", "'", "\u00a0"}))) {
      continue;
    }
    result.append(line.substr(copied, at - copied)).append(*decoded);
    copied = at + entity.size();
  }
  result += line.substr(copied);
}

bool has_entity(std::string_view text) {
  for (size_t at = 0; (at = text.find('&', at)) != std::string_view::npos; ++at) {
    if (!leading_entity(text.substr(at)).empty()) return true;
  }
  return false;
}

}  // namespace

bool unescape_entities(std::string& text) {
  if (!has_entity(text) || has_html_tag(text)) return false;
  std::vector<std::string_view> lines;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(lines.back().size())) {
    lines.push_back(rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1));
  }
  const bool has_code = std::ranges::any_of(lines, is_code_line);
  bool is_fenced = false;
  std::string result;
  for (const std::string_view line : lines) {
    if (starts_with_any(strip(line), {"```"})) is_fenced = !is_fenced;
    const bool may_be_code = starts_with_any(line, {"  ", "\t", "//", "/*", " *"});
    append_unescaped(line, is_fenced || (has_code && (may_be_code || is_code_line(line))), result);
  }
  if (result == text) return false;
  text = std::move(result);
  return true;
}

}  // namespace triax::corpus
