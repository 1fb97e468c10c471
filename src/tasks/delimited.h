// Reads tables whose cells are parted by commas, tabs or the like, as spreadsheets and pandas write
// them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax {

constexpr int64_t max_whole_text_bytes = int64_t{1} << 30;

// The file as TextStream gives it: decompressed, in UTF-8 and with "\n" for every line end. Throws
// InputError if it is damaged, is not UTF-8 or passes the limit.
std::string read_whole_text(const Path& file);

struct DelimitedRow {
  int64_t line = 0;  // where it starts, from 1
  std::vector<std::string> cells;
};

// Tab, comma or semicolon: the one that the first line has most of, in that order among equals.
char guess_delimiter(std::string_view text);

// Every row but the blank ones, a header too. A cell in double quotes may hold delimiters, line
// breaks and doubled quotes. With tabs, an opening quote that does not wrap its whole cell is text;
// otherwise it is an InputError that names `file` and the line.
std::vector<DelimitedRow> parse_delimited(std::string_view text, char delimiter, const Path& file);

}  // namespace triax
