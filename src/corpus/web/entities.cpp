// HTML's character references: &amp;, &#233; and &#xe9;.
#include <unicode/utf8.h>

#include <charconv>
#include <unordered_map>

#include "corpus/web/ascii.h"
#include "corpus/web/entity_names.h"
#include "corpus/web/html_lexer.h"

namespace triax::corpus {
namespace {

constexpr size_t longest_entity_name = 31;
constexpr size_t longest_legacy_name = 6;

// Numbers from 128 to 159 mean the characters of windows-1252.
constexpr std::u16string_view windows_punctuation =
    u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

using EntityTable = std::unordered_map<std::string_view, std::string>;

void append_code(uint32_t code, std::string& text) {
  if (code >= 0x80 && code < 0xa0) code = windows_punctuation[code - 0x80];
  if (code == 0 || code > 0x10ffff || U_IS_SURROGATE(code)) code = 0xfffd;
  char bytes[U8_MAX_LENGTH];
  size_t count = 0;
  U8_APPEND_UNSAFE(bytes, count, code);
  text.append(bytes, count);
}

EntityTable entity_table(std::string_view names) {
  EntityTable table;
  for_each_listed(names, [&](std::string_view entry) {
    const size_t equals = entry.find('=');
    const char* const end = entry.data() + entry.size();
    for (const char* mark = entry.data() + equals; mark != end;) {
      uint32_t code = 0;
      mark = std::from_chars(mark + 1, end, code, 16).ptr;
      append_code(code, table[entry.substr(0, equals)]);
    }
  });
  return table;
}

// These two take what follows the ampersand, and give the count of bytes used: 0 for no reference.
size_t append_numbered(std::string_view rest, std::string& text) {
  const bool hex = rest.size() > 1 && fold_ascii(rest[1]) == 'x';
  uint32_t code = 0;  // stays so if the number is too large
  const auto [end, error] =
      std::from_chars(rest.data() + 1 + hex, rest.data() + rest.size(), code, hex ? 16 : 10);
  if (error == std::errc::invalid_argument) return 0;
  append_code(code, text);
  const size_t used = end - rest.data();
  return used + rest.substr(used).starts_with(';');
}

size_t append_named(std::string_view rest, std::string& text) {
  static const EntityTable legacy = entity_table(legacy_entity_names);
  static const EntityTable others = entity_table(other_entity_names);
  const auto append = [&](const EntityTable& table, size_t length) {
    const auto found = table.find(rest.substr(0, length));
    if (found != table.end()) text += found->second;
    return found != table.end();
  };
  rest = rest.substr(0, longest_entity_name + 1);
  const size_t length = std::ranges::find_if_not(rest, is_ascii_alphanumeric) - rest.begin();
  if (rest.substr(length).starts_with(';') && (append(legacy, length) || append(others, length))) {
    return length + 1;
  }
  for (size_t prefix = std::min(length, longest_legacy_name); prefix >= 2; --prefix) {
    if (append(legacy, prefix)) return prefix;
  }
  return 0;
}

}  // namespace

std::string_view decode_entities(std::string_view text, std::string& storage) {
  size_t ampersand = text.find('&');
  if (ampersand == std::string_view::npos) return text;
  storage.clear();
  for (; ampersand != std::string_view::npos; ampersand = text.find('&')) {
    storage += text.substr(0, ampersand);
    text.remove_prefix(ampersand + 1);
    const size_t used = (text.starts_with('#') ? append_numbered : append_named)(text, storage);
    if (used == 0) storage += '&';
    text.remove_prefix(used);
  }
  return storage += text;
}

}  // namespace triax::corpus
