// Reads lists and tables of words: plain lines, CSV, TSV or JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::eval {

// A file of studies/, which is compiled into the program.
std::string_view study_default(std::string_view name);

std::vector<std::string_view> split_at(std::string_view text, char mark);
std::vector<std::string_view> split_at_spaces(std::string_view text);  // without empty parts

// A finite number with this decimal mark, and perhaps the other one between its thousands.
std::optional<double> to_number(std::string_view text, char decimal_mark);

// The same with either mark, so that 1,000 is 1.
std::optional<double> to_number(std::string_view text);

struct WordRow {
  int64_t line = 0;  // 0 inside a JSON value
  std::vector<std::string> cells;
};

struct WordTable {
  Path file;
  std::vector<std::string> header;  // folded; none if the file has none
  std::vector<WordRow> rows;        // at least one, with trimmed cells and without comments

  std::optional<size_t> word_column() const;  // these two go by the header
  std::optional<size_t> score_column() const;

  // Both throw an InputError with the row's place; `cell` does so if the cell is empty.
  [[noreturn]] void refuse(const WordRow& row, const std::string& message) const;
  const std::string& cell(const WordRow& row, size_t column) const;
};

WordTable read_word_table(const Path& file);

// The different words or phrases of `file`, or without one of the built-in list `name`, in their
// order. An underscore stands for a space.
std::vector<std::string> read_word_list(const std::optional<Path>& file, std::string_view name);

}  // namespace triax::eval
