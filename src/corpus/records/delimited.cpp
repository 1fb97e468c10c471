#include "corpus/records/delimited.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

constexpr size_t most_cells = 100'000;

// The size, with its quotes, of what starts `text` with a quote; npos if no quote closes it.
size_t quoted_size(std::string_view text) {
  size_t quote = text.find('"', 1);
  while (quote != std::string_view::npos && text.substr(quote).starts_with("\"\"")) {
    quote = text.find('"', quote + 2);
  }
  return quote == std::string_view::npos ? quote : quote + 1;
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

size_t sep_line_size(std::string_view text) {
  return text.starts_with("sep=") && text.find('\n') == 5 ? 6 : 0;
}

char guess_delimiter(std::string_view text) {
  if (const size_t size = sep_line_size(text)) return text[size - 2];
  const std::string_view line = first_line(text);
  return std::ranges::max({'\t', ',', ';'}, {},
                          [&](char delimiter) { return std::ranges::count(line, delimiter); });
}

RowParser::RowParser(std::string_view start, char delimiter)
    : delimiter_(delimiter), is_spaced_(has_spaces_after(delimiter, start)) {}

std::optional<size_t> RowParser::parse(std::string_view text, bool is_all,
                                       std::vector<std::string>& cells) const {
  const auto ends_cell = [&](char letter) { return letter == delimiter_ || letter == '\n'; };
  cells.clear();
  for (std::string_view rest = text;;) {
    const bool opens = rest.starts_with('"');
    size_t size = opens ? quoted_size(rest) : 0;
    if (size >= rest.size() && !is_all) return std::nullopt;
    const bool is_quoted =
        opens && (size == rest.size() || (size < rest.size() && ends_cell(rest[size])));
    if (opens && !is_quoted && delimiter_ != '\t') {
      throw DamageError("a quoted cell does not end with its quote; double those inside it");
    }
    if (!is_quoted) size = std::ranges::find_if(rest, ends_cell) - rest.begin();
    if (size == rest.size() && !is_all) return std::nullopt;
    cells.push_back(is_quoted ? replace_all(rest.substr(1, size - 2), "\"\"", "\"")
                              : std::string(rest.substr(0, size)));
    const bool is_last = size == rest.size() || rest[size] == '\n';
    rest.remove_prefix(std::min(size + 1, rest.size()));
    if (is_last) return text.size() - rest.size();
    if (is_spaced_ && rest.starts_with(' ')) rest.remove_prefix(1);
    if (cells.size() == most_cells) {
      throw DamageError("the row passes the limit of {} cells", format_count(most_cells));
    }
  }
}

bool is_blank_row(const std::vector<std::string>& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return strip(cell).empty(); });
}

std::vector<std::string> column_names(const std::vector<std::string>& header) {
  std::vector<std::string> names;
  names.reserve(header.size());
  for (const std::string& cell : header) names.push_back(printable(strip(cell), 100));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

void fit_to_columns(std::vector<std::string>& cells, size_t columns, int64_t header_line) {
  while (cells.size() > columns && strip(cells.back()).empty()) cells.pop_back();
  if (cells.size() == columns) return;
  throw DamageError(
      "the row has {} cells, but line {} has {}; start with a header that names each column, and "
      "quote cells that hold the delimiter",
      cells.size(), header_line, columns);
}

std::vector<DelimitedRow> parse_delimited(std::string_view text, char delimiter, const Path& file) {
  const size_t skipped = sep_line_size(text);
  text.remove_prefix(skipped);
  const RowParser parser(text, delimiter);
  std::vector<DelimitedRow> rows;
  for (int64_t line = skipped > 0 ? 2 : 1; !text.empty();) {
    DelimitedRow row{.line = line};
    try {
      const size_t size = *parser.parse(text, true, row.cells);
      line += std::ranges::count(text.substr(0, size), '\n');
      text.remove_prefix(size);
    } catch (const DamageError& error) {
      throw InputError("{}:{}: {}", file.string(), line, error.what());
    }
    if (!is_blank_row(row.cells)) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace triax::corpus
