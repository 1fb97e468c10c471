// Keeps each value of a table under its heading.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/web/page.h"

namespace triax::corpus {

// Gives cells their columns as the tags of one table go by.
class TableGrid {
 public:
  void start_row_group() { last_rows_.clear(); }
  void start_row();
  uint8_t add_cell(const Attributes& attributes);  // all columns past the 255th are one

 private:
  uint32_t row_ = 1;
  uint32_t column_ = 0;
  std::vector<uint32_t> last_rows_;  // of the cell that reaches down each column
};

// In each table that holds data, rather than the page's layout, it puts each row on one line and
// counts the empty cells.
void align_tables(Page& page);

}  // namespace triax::corpus
