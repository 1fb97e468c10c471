#include "base/display.h"

#include <algorithm>

#include "base/unicode.h"

namespace triax {

int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation_byte);
}

std::string printable(std::string_view text, size_t most_bytes) {
  std::string shown;
  while (!text.empty()) {
    if (shown.size() >= most_bytes) return shown + "...";
    const auto [code, bytes] = first_character(text);
    const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0) ||
                         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    shown += control ? "?" : text.substr(0, bytes);
    text.remove_prefix(std::max(bytes, 1));
  }
  return shown;
}

std::string format_table(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  const auto shown = [](const std::string& cell) { return printable(cell, 1000); };
  std::vector<int64_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], count_characters(shown(row[i])));
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shown(row[i]);
      const std::string padding(widths[i] - count_characters(cell), ' ');
      line.append(i > 0 ? "  " : "").append(i < text_columns ? cell + padding : padding + cell);
    }
    table.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return table;
}

}  // namespace triax
