// Tables of text for standard output.
#pragma once

#include <string>
#include <vector>

namespace triax {

// The first row is the header, and every line ends with "\n". The first `text_columns` columns are
// aligned left and the rest right. Short rows end in empty cells. Control characters are replaced.
std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         size_t text_columns = 1);

}  // namespace triax
