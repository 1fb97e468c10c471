#include "tasks/delimited.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "tasks/text_tools.h"
#include "text/text_stream.h"
#include "text/unicode.h"

namespace triax {
namespace {

// The size, with its quotes, of the cell that starts `text` with a quote, if it ends with one.
std::optional<size_t> quoted_cell_size(std::string_view text, char delimiter) {
  size_t quote = text.find('"', 1);
  while (quote != std::string_view::npos && text.substr(quote).starts_with("\"\"")) {
    quote = text.find('"', quote + 2);
  }
  if (quote == std::string_view::npos) return std::nullopt;
  const size_t size = quote + 1;
  if (size < text.size() && text[size] != delimiter && text[size] != '\n') return std::nullopt;
  return size;
}

std::string_view first_line(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return text.substr(0, text.find('\n'));
}

// Whether the first line is typed as in "a, b, c".
bool has_spaces_after(char delimiter, std::string_view text) {
  const std::string_view line = first_line(text);
  const std::string unspaced = replace_all(line, std::string{delimiter, ' '}, "");
  return delimiter != '\t' && unspaced != line && unspaced.find(delimiter) == std::string::npos;
}

}  // namespace

std::string read_whole_text(const Path& file) {
  const auto check_size = [&](int64_t bytes) {
    if (bytes <= max_whole_text_bytes) return;
    throw InputError("{}: passes the limit of {}; use a part of it", file.string(),
                     format_bytes(max_whole_text_bytes));
  };
  std::error_code ignored;
  if (is_regular_file(file, ignored)) check_size(static_cast<int64_t>(file_size(file)));
  std::string text;
  const auto line_at = [&](size_t offset) {
    return 1 + std::ranges::count(std::string_view(text).substr(0, offset), '\n');
  };
  try {
    for (TextStream stream(file); stream.append_to(text);) check_size(std::ssize(text));
  } catch (const DamageError& error) {
    throw InputError("{}:{}: {}", file.string(), line_at(text.size()), error.what());
  }
  if (looks_binary(text)) {
    throw InputError("{}: is not text in UTF-8, or in UTF-16 with a byte-order mark; convert it",
                     file.string());
  }
  if (const auto offset = find_invalid_utf8(text)) {
    throw InputError("{}:{}: the byte 0x{:02X} is not valid UTF-8; convert the file to UTF-8",
                     file.string(), line_at(*offset), static_cast<uint8_t>(text[*offset]));
  }
  return text;
}

char guess_delimiter(std::string_view text) {
  const std::string_view line = first_line(text);
  return std::ranges::max({'\t', ',', ';'}, {},
                          [&](char delimiter) { return std::ranges::count(line, delimiter); });
}

std::vector<DelimitedRow> parse_delimited(std::string_view text, char delimiter, const Path& file) {
  const std::string ends = {delimiter, '\n'};
  const bool spaced = has_spaces_after(delimiter, text);
  std::vector<DelimitedRow> rows;
  for (int64_t line = 1; !text.empty(); ++line) {
    DelimitedRow row{.line = line};
    for (bool more = true; more;) {
      const bool opens = text.starts_with('"');
      const std::optional<size_t> quoted = opens ? quoted_cell_size(text, delimiter) : std::nullopt;
      if (opens && !quoted && delimiter != '\t') {
        throw InputError("{}:{}: a quoted cell does not end with its quote; double those inside it",
                         file.string(), line);
      }
      const std::string_view cell = text.substr(0, quoted ? *quoted : text.find_first_of(ends));
      row.cells.push_back(quoted ? replace_all(cell.substr(1, cell.size() - 2), "\"\"", "\"")
                                 : std::string(cell));
      line += std::ranges::count(cell, '\n');
      text.remove_prefix(cell.size());
      more = text.starts_with(delimiter);
      if (!text.empty()) text.remove_prefix(1);
      if (more && spaced && text.starts_with(' ')) text.remove_prefix(1);
    }
    const auto has_text = [](const std::string& cell) { return !strip(cell).empty(); };
    if (std::ranges::any_of(row.cells, has_text)) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace triax
