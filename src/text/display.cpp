#include "eval/table.h"

#include <algorithm>

#include "tasks/text_tools.h"
#include "tasks/value.h"

namespace triax {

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
    table.append(strip_end(line)).append("\n");
  }
  return table;
}

}  // namespace triax
