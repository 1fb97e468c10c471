// Reads tables whose cells are parted by commas, tabs or the like, as spreadsheets and pandas write
// them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::corpus {

constexpr int64_t max_whole_text_bytes = int64_t{1} << 30;

// The file as TextStream gives it: decompressed, in UTF-8 and with "\n" for every line end. Throws
// InputError if it is damaged, is not UTF-8 or passes the limit.
std::string read_whole_text(const Path& file);

struct DelimitedRow {
  int64_t line = 0;  // where it starts, from 1
  std::vector<std::string> cells;
};

// The size of the line with which Excel states a delimiter, such as "sep=;", if it starts `text`.
size_t sep_line_size(std::string_view text);

// The one stated in that line. Else tab, comma or semicolon: the one that the first line has most
// of, in that order among equals.
char guess_delimiter(std::string_view text);

// Takes rows off a table's text, which may come piece by piece. A cell in double quotes may hold
// delimiters, line breaks and doubled quotes. With tabs, an opening quote that does not wrap its
// whole cell is text.
class RowParser {
 public:
  // `start` has at least the table's first line.
  RowParser(std::string_view start, char delimiter);

  // The size of the row that starts `text`, with its line end; nothing if more text is needed to
  // tell. Throws DamageError for a quote that does not close its cell.
  std::optional<size_t> parse(std::string_view text, bool is_all,
                              std::vector<std::string>& cells) const;

 private:
  char delimiter_;
  bool is_spaced_;  // as in "a, b, c"
};

bool is_blank_row(const std::vector<std::string>& cells);

// The names in a header row, without the empty cells at its end.
std::vector<std::string> column_names(const std::vector<std::string>& header);

// Drops the empty cells that spreadsheets leave past the last column. Throws DamageError unless
// there is then one for each column of the header, which is in `header_line`.
void fit_to_columns(std::vector<std::string>& cells, size_t columns, int64_t header_line);

// Every row but the blank ones, a header too. Damage is an InputError that names `file` and the
// line.
std::vector<DelimitedRow> parse_delimited(std::string_view text, char delimiter, const Path& file);

}  // namespace triax::corpus
