#include "base/json_string.h"

#include <fmt/core.h>

#include <cstdint>
#include <cstring>

namespace triax {
namespace {

constexpr std::string_view short_escapes = "\n\t\"\\";

bool needs_escape(char letter) {
  return static_cast<uint8_t>(letter) < 0x20 || letter == '"' || letter == '\\';
}

// The same for any of eight bytes. A byte below `bound` borrows, which sets its top bit.
bool any_needs_escape(const char* letters) {
  constexpr uint64_t ones = 0x0101010101010101;
  const auto below = [](uint64_t bytes, uint64_t bound) { return (bytes - ones * bound) & ~bytes; };
  uint64_t bytes = 0;
  std::memcpy(&bytes, letters, sizeof bytes);
  return ((below(bytes, 0x20) | below(bytes ^ (ones * '"'), 1) | below(bytes ^ (ones * '\\'), 1)) &
          (ones * 0x80)) != 0;
}

size_t count_plain(std::string_view text) {
  size_t count = 0;
  while (count + 8 <= text.size() && !any_needs_escape(&text[count])) count += 8;
  while (count < text.size() && !needs_escape(text[count])) ++count;
  return count;
}

}  // namespace

void append_json_string(std::string_view text, std::string& json) {
  json += '"';
  while (true) {
    const size_t plain = count_plain(text);
    json += text.substr(0, plain);
    if (plain == text.size()) break;
    if (const size_t kind = short_escapes.find(text[plain]); kind < short_escapes.size()) {
      json += '\\';
      json += "nt\"\\"[kind];
    } else {
      json += fmt::format("\\u{:04x}", static_cast<int>(text[plain]));
    }
    text.remove_prefix(plain + 1);
  }
  json += '"';
}

size_t json_string_size(std::string_view text) {
  size_t size = text.size() + 2;
  for (size_t plain = 0; (plain = count_plain(text)) < text.size(); text.remove_prefix(plain + 1)) {
    size += short_escapes.find(text[plain]) < short_escapes.size() ? 1 : 5;
  }
  return size;
}

std::string json_string(std::string_view text) {
  std::string json;
  append_json_string(text, json);
  return json;
}

}  // namespace triax
