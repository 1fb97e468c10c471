#include "corpus/web/tables.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <span>

namespace triax::corpus {
namespace {

constexpr uint32_t last_column = 255;
constexpr int most_empty_cells = 100;  // in a row, so that the text grows no faster than the markup

uint32_t span_of(std::string_view attribute) {
  uint16_t span = 1;
  std::from_chars(attribute.begin(), attribute.end(), span);
  return std::max<uint32_t>(span, 1);
}

class TableAligner {
 public:
  explicit TableAligner(Page& page) : page_(page), places_(page.elements.size()) {
    for (uint32_t i = 1; i < places_.size(); ++i) {
      const Element& element = page.elements[i];
      Place& place = places_[i] = places_[element.parent];
      if (element.kind == TagKind::table) {
        places_[place.table].has_inner_table = true;
        place = {.table = i};
      }
      if (element.kind == TagKind::cell) place.cell = i;
    }
  }

  void align() {
    for (auto first = page_.runs.begin(); first != page_.runs.end();) {
      const Place place = places_[first->element];
      const auto end = std::find_if(first + 1, page_.runs.end(), [&](const Run& run) {
        return places_[run.element].table != place.table ||
               (cell_of(run) == 0) != (place.cell == 0);
      });
      const bool is_innermost = place.table != 0 && !places_[place.table].has_inner_table;
      if (is_innermost && place.cell != 0 && holds_data({first, end})) align({first, end});
      first = end;
    }
  }

 private:
  // The innermost table and cell around an element, or 0.
  struct Place {
    uint32_t table = 0;
    uint32_t cell = 0;
    bool has_inner_table = false;
  };

  uint32_t cell_of(const Run& run) const { return places_[run.element].cell; }
  uint32_t row_of(const Run& run) const { return page_.elements[cell_of(run)].parent; }
  uint8_t column_of(const Run& run) const { return page_.elements[cell_of(run)].column; }

  // It has several rows and columns, and its cells have few lines.
  bool holds_data(std::span<const Run> runs) const {
    bool has_headings = false;
    bool has_columns = false;
    int lines = 0;
    int most_lines = 0;
    for (const Run* last = runs.data(); const Run& run : runs) {
      if (run.is_code && page_.text_of(run).find('\n') != std::string_view::npos) return false;
      has_headings |= (page_.elements[cell_of(run)].cues & bit_of(Cue::header_cell)) != 0;
      has_columns |= cell_of(run) != cell_of(*last) && row_of(run) == row_of(*last);
      lines = cell_of(run) == cell_of(*last) ? lines + (run.gap == Gap::line ? 1 : 0) : 1;
      most_lines = std::max(most_lines, lines);
      if (run.is_code && lines > 1) return false;
      last = &run;
    }
    return has_columns && row_of(runs.front()) != row_of(runs.back()) &&
           most_lines <= (has_headings ? 12 : 3);
  }

  // A column in which no text starts is left out.
  void align(std::span<Run> runs) const {
    std::array<int, last_column + 1> ranks{};
    for (const Run& run : runs) ranks[column_of(run)] = 1;
    std::exclusive_scan(ranks.begin(), ranks.end(), ranks.begin(), 0);
    for (const Run* last = nullptr; Run & run : runs) {
      run.is_in_table = true;
      const bool starts_row = last == nullptr || row_of(run) != row_of(*last);
      if (starts_row || cell_of(run) != cell_of(*last)) {
        const int cells = ranks[column_of(run)] - (starts_row ? 0 : ranks[column_of(*last)]);
        run.gap = starts_row ? Gap::line : Gap::cell;
        run.width = std::clamp(cells, starts_row ? 0 : 1, most_empty_cells);
      } else if (run.gap == Gap::line) {
        run.gap = Gap::space;
      }
      last = &run;
    }
  }

  Page& page_;
  std::vector<Place> places_;  // by element
};

}  // namespace

void TableGrid::start_row() {
  ++row_;
  column_ = 0;
}

uint8_t TableGrid::add_cell(const Attributes& attributes) {
  while (column_ < last_rows_.size() && last_rows_[column_] >= row_) ++column_;
  const uint32_t first = std::min(column_, last_column);
  column_ = std::min(first + span_of(attributes.colspan), last_column);
  if (const uint32_t rows = span_of(attributes.rowspan); rows > 1) {
    last_rows_.resize(std::max<size_t>(last_rows_.size(), column_));
    std::fill(last_rows_.begin() + first, last_rows_.begin() + column_, row_ + rows - 1);
  }
  return first;
}

void align_tables(Page& page) { TableAligner(page).align(); }

}  // namespace triax::corpus
