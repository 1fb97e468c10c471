#include "base/text_tools.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <charconv>
#include <cmath>

#include "base/unicode.h"

namespace triax {

bool is_python_space(int32_t code) {
  return (code >= 0x1c && code <= 0x1f) ||
         (code >= 0 && class_of(code) == CharacterClass::whitespace);
}

std::string_view strip(std::string_view text) {
  while (!text.empty() && is_python_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).bytes);
  }
  return strip_end(text);
}

std::string_view strip_end(std::string_view text) {
  while (!text.empty() && is_python_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).bytes);
  }
  return text;
}

std::string capitalized(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Character letter = first_character(text);
    append_character(result.empty() ? u_totitle(letter.code) : u_tolower(letter.code), result);
    text.remove_prefix(letter.bytes);
  }
  return result;
}

std::string ascii_lowered(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

size_t character_offset(std::string_view text, int64_t characters) {
  size_t offset = 0;
  for (; characters > 0 && offset < text.size(); --characters) {
    offset += first_character(text.substr(offset)).bytes;
  }
  return offset;
}

std::optional<int64_t> parse_whole_number(std::string_view text) {
  text = strip(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc()) return std::nullopt;
  const std::string_view rest = text.substr(end - text.data());
  if (rest.empty() ||
      (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos)) {
    return value;
  }
  // A spreadsheet's scientific format, such as 1.00E+00, always signs the exponent.
  if (rest.find('+') == std::string_view::npos) return std::nullopt;
  const std::string pointed = replace_all(text, ",", ".");
  double real = 0;
  const auto parsed = std::from_chars(pointed.data(), pointed.data() + pointed.size(), real);
  if (parsed.ec != std::errc() || parsed.ptr != pointed.data() + pointed.size() ||
      real != std::trunc(real) || std::abs(real) > 0x1p53) {
    return std::nullopt;
  }
  return static_cast<int64_t>(real);
}

void append_character(int32_t code, std::string& text) {
  if (code < 0 || code > UCHAR_MAX_VALUE || U_IS_SURROGATE(code)) code = 0xfffd;
  char bytes[U8_MAX_LENGTH];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  text.append(bytes, size);
}

}  // namespace triax
