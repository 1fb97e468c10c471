// Users' text as messages and tables show it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace triax {

int64_t count_characters(std::string_view text);

// Data for a message or a table: on one line, without control characters, and cut to a length.
std::string printable(std::string_view text, size_t most_bytes = 60);

// The first row is the header, and every line ends with "\n". The first `text_columns` columns are
// aligned left and the rest right. Short rows end in empty cells. Control characters are replaced.
std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         size_t text_columns = 1);

}  // namespace triax
