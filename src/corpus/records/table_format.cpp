// CSV and TSV, as spreadsheets and pandas write them. Every cell is text. One in double quotes may
// hold delimiters, line breaks and doubled quotes.
#include <algorithm>
#include <cctype>

#include "base/text_tools.h"
#include "corpus/records/formats.h"

namespace triax::corpus {
namespace {

constexpr size_t most_cells = 100'000;
constexpr size_t table_block_bytes = size_t{1} << 16;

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

bool has_sep_line(std::string_view text) {
  return text.starts_with("sep=") && text.find('\n') == 5;
}

bool is_blank_cell(const Value& cell) { return strip(cell.text).empty(); }

struct Dialect {
  char delimiter = ',';
  bool is_spaced = false;  // a space follows each delimiter
  bool has_quoting = true;

  bool operator==(const Dialect&) const = default;
};

struct ParsedRow {
  size_t size = 0;  // with its line end; 0 at a fault, or if more text is needed
  const char* fault = nullptr;
};

// Parses the row that starts `text`. `is_all` says that nothing follows the text.
ParsedRow parse_row(std::string_view text, Dialect dialect, bool is_all,
                    std::vector<Value>& cells) {
  const auto ends_cell = [delimiter = dialect.delimiter](char letter) {
    return letter == delimiter || letter == '\n';
  };
  cells.clear();
  for (std::string_view rest = text; cells.size() < most_cells;) {
    const bool opens = dialect.has_quoting && rest.starts_with('"');
    size_t size = opens ? quoted_size(rest) : 0;
    if (size >= rest.size() && !is_all) return {};
    const bool is_quoted =
        opens && (size == rest.size() || (size < rest.size() && ends_cell(rest[size])));
    // With tabs, an opening quote that does not wrap its whole cell is text.
    if (opens && !is_quoted && dialect.delimiter != '\t') {
      return {.fault = "a quoted cell does not end with its quote; double those inside it"};
    }
    if (!is_quoted) size = std::ranges::find_if(rest, ends_cell) - rest.begin();
    if (size == rest.size() && !is_all) return {};
    cells.push_back(Value::of(is_quoted ? replace_all(rest.substr(1, size - 2), "\"\"", "\"")
                                        : std::string(rest.substr(0, size))));
    const bool is_last = size == rest.size() || rest[size] == '\n';
    rest.remove_prefix(std::min(size + 1, rest.size()));
    if (is_last) return {text.size() - rest.size()};
    if (dialect.is_spaced && rest.starts_with(' ')) rest.remove_prefix(1);
  }
  return {.fault = "the row passes the limit of 100,000 cells"};
}

// A row near the top of a table, in the dialect that it suggests itself.
struct TopRow {
  size_t offset = 0;
  size_t size = 0;
  Dialect dialect;
  std::vector<Value> cells;  // without blank ones at the end
  bool is_comment = false;
  int64_t named = 0;  // of the wanted fields
};

TopRow read_top_row(std::string_view text, size_t offset, const std::vector<std::string>& fields) {
  text.remove_prefix(offset);
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
  const char delimiter = guess_delimiter(line);
  TopRow row{.offset = offset, .dialect = {delimiter, has_spaces_after(delimiter, line)}};
  row.is_comment = line.starts_with('#') || line.starts_with("//");
  row.size = parse_row(row.is_comment ? line : text, row.dialect, true, row.cells).size;
  if (row.size == 0) row.size = line.size();
  while (!row.cells.empty() && is_blank_cell(row.cells.back())) row.cells.pop_back();
  row.named = std::ranges::count_if(fields, [&](const std::string& field) {
    return std::ranges::any_of(
        row.cells, [&](const Value& cell) { return is_same_key(strip(cell.text), field); });
  });
  return row;
}

// Whether `above` is the header of `row`, one of whose cells just happens to equal a field's name.
bool heads(const TopRow& above, const TopRow& row) {
  const auto is_number = [](const Value& cell) {
    return std::isdigit(static_cast<unsigned char>(cell.text.c_str()[0])) != 0;
  };
  return !above.is_comment && above.cells.size() == row.cells.size() && row.cells.size() > 1 &&
         above.dialect == row.dialect && std::ranges::none_of(above.cells, is_number);
}

// What the lines of a row look like if its quotes are taken as text.
enum class Lines : uint8_t { parts_of_a_row, rows, numbered_rows };

Lines judge_lines(std::string_view row, Dialect dialect, size_t width) {
  const size_t first_end = row.find('\n');
  if (first_end >= row.size() - 1 || width < 2) return Lines::parts_of_a_row;
  dialect.has_quoting = false;
  std::vector<std::optional<int64_t>> counters(width);  // of the columns that count up
  std::vector<Value> cells;
  for (bool is_first = true; !row.empty(); is_first = false) {
    const size_t size = parse_row(row, dialect, true, cells).size;
    row.remove_prefix(size);
    if (size == 1) continue;
    // An empty first cell is rather a line that is indented with a tab.
    if (size == 0 || cells.size() != width || is_blank_cell(cells[0])) return Lines::parts_of_a_row;
    for (size_t i = 0; i < width; ++i) {
      const std::optional<int64_t> number = parse_whole_number(cells[i].text);
      const bool counts = is_first || (number > 0 && counters[i] == *number - 1);
      counters[i] = counts ? number : std::nullopt;
    }
  }
  return std::ranges::any_of(counters, [](auto counter) { return counter.has_value(); })
             ? Lines::numbered_rows
             : Lines::rows;
}

// Gives each row that is not blank as a list.
class RowReader : public TextRecordReader {
 public:
  RowReader(TextBuffer text, char delimiter) : TextRecordReader(std::move(text)) {
    text_.set_limit(max_record_bytes, "the row", "look for a quote that is not closed");
    if (has_sep_line(text_.rest())) text_.take_line(5);
    dialect_ = {delimiter, has_spaces_after(delimiter, text_.rest())};
  }

 protected:
  std::optional<RawRecord> split() override {
    RawRecord record{.kind = RawRecord::Kind::row, .row = {.kind = Value::Kind::list}};
    record.row.items.reserve(width_);
    while (!text_.ended() || !text_.rest().empty()) {
      const bool is_all = text_.ended() && text_.damage().empty();
      const ParsedRow row = parse_row(text_.rest(), dialect_, is_all, record.row.items);
      if (row.fault != nullptr) text_.fail(row.fault);
      if (row.size > 0) {
        record.line = text_.line();
        if (!take_row(row.size, record.row.items)) {
          return RawRecord{RawRecord::Kind::skipped, record.line, cause_};
        }
        if (!std::ranges::all_of(record.row.items, is_blank_cell)) return record;
      } else if (text_.ended()) {
        break;
      } else if (const size_t had = text_.rest().size(); text_.read_more()) {
        // Doubling keeps the attempts at a long row few.
        text_.read_at_least(std::clamp<size_t>(2 * had, table_block_bytes, max_record_bytes));
      }
    }
    return std::nullopt;
  }

  size_t width_ = 0;  // the number of columns, once it is known

 private:
  // Many writers of TSV quote nothing, so two stray quotes can enclose whole rows. False if it is
  // not clear whether they do.
  bool take_row(size_t size, std::vector<Value>& cells) {
    const bool has_tabs = dialect_.delimiter == '\t';
    const Lines lines = judge_lines(text_.rest().substr(0, size), dialect_, width_);
    if (has_tabs && lines == Lines::numbered_rows) {
      size = parse_row(text_.rest(), {.delimiter = '\t', .has_quoting = false}, true, cells).size;
    }
    text_.take(size);
    if (lines != (has_tabs ? Lines::rows : Lines::numbered_rows)) return true;
    cause_ =
        "a quote on this line opens a cell that takes in the next lines, though each looks like a "
        "row; if it is text, put its cell in quotes and double it, or else convert the file to "
        "JSON Lines";
    return false;
  }

  Dialect dialect_;
};

// Gives each row's cells the names of their columns.
class TableReader final : public RowReader {
 public:
  TableReader(TextBuffer text, char delimiter, std::vector<std::string> columns)
      : RowReader(std::move(text), delimiter), names_(std::move(columns)) {
    width_ = names_.size();
  }

 private:
  std::optional<RawRecord> split() override {
    std::optional<RawRecord> record = RowReader::split();
    if (record && !record->is_damaged() && first_line_ == 0 && take_header(*record)) {
      width_ = names_.size();
      record = RowReader::split();
    }
    if (!record || record->is_damaged()) return record;
    std::vector<Value>& cells = record->row.items;
    // Spreadsheets leave empty cells past the last column.
    while (cells.size() > names_.size() && is_blank_cell(cells.back())) cells.pop_back();
    if (cells.size() == names_.size()) {
      record->row.kind = Value::Kind::table;
      record->row.keys = names_;
      return record;
    }
    cause_ = fmt::format(
        "the row has {} cells, but line {} has {}; start with a header that names each column, and "
        "quote cells that hold the delimiter",
        cells.size(), first_line_, names_.size());
    return RawRecord{RawRecord::Kind::skipped, record->line, cause_};
  }

  // False if the first row is data.
  bool take_header(const RawRecord& first) {
    first_line_ = first.line;
    std::vector<std::string> names;
    names.reserve(first.row.items.size());
    for (const Value& cell : first.row.items) names.push_back(printable(strip(cell.text), 100));
    while (names.back().empty()) names.pop_back();
    // A cell of data may happen to equal one name, so the last one decides.
    if (names.size() == names_.size() && std::ranges::count(names, names_.back()) == 0)
      return false;
    names_ = std::move(names);
    return true;
  }

  std::vector<std::string> names_;
  int64_t first_line_ = 0;
};

}  // namespace

char guess_delimiter(std::string_view text) {
  if (has_sep_line(text)) return text[4];
  const std::string_view line = first_line(text);
  return std::ranges::max({'\t', ',', ';'}, {},
                          [&](char delimiter) { return std::ranges::count(line, delimiter); });
}

size_t find_header(std::string_view text, const std::vector<std::string>& fields, int least_named) {
  constexpr size_t most_rows_above = 100;
  std::vector<TopRow> rows;
  for (size_t offset = 0; offset < text.size() && rows.size() < most_rows_above;) {
    TopRow row = read_top_row(text, offset, fields);
    offset += row.size;
    if (!row.cells.empty()) rows.push_back(std::move(row));
  }
  auto header = std::ranges::max_element(rows, {}, &TopRow::named);
  if (header == rows.end() || header->named < least_named) return 0;
  // A comment or a title may name the fields too.
  for (auto next = header + 1; next != rows.end(); ++next) {
    const bool is_doubtful =
        header->is_comment || (header->cells.size() == 1 && next->cells.size() > 1);
    if (is_doubtful && next->named == header->named) header = next;
    if (!next->is_comment) break;
  }
  const auto is_true_header = [&](const TopRow& above) { return heads(above, *header); };
  return header->named == 1 && std::any_of(rows.begin(), header, is_true_header) ? 0
                                                                                 : header->offset;
}

std::unique_ptr<RecordReader> open_table(TextBuffer text, const std::vector<std::string>& fields,
                                         std::vector<std::string> columns) {
  text.read_at_least(table_block_bytes);
  const std::string_view start = text.rest().substr(0, table_block_bytes);
  const size_t header = find_header(start, fields, columns.empty() ? 1 : 2);
  const char delimiter = guess_delimiter(text.rest().substr(has_sep_line(start) ? 0 : header));
  text.take(header);
  return std::make_unique<TableReader>(std::move(text), delimiter, std::move(columns));
}

std::vector<Record> read_rows(std::string text, char delimiter, const Path& file) {
  RowReader reader(TextBuffer::of(std::move(text)), delimiter);
  return read_records(reader, file);
}

const RecordFormat table_format = {
    ".csv .tsv", [](const Path& file, const RecordOptions& options) {
      return open_table(TextBuffer(file, options.checksum, "save it as CSV in UTF-8"),
                        options.fields);
    }};

}  // namespace triax::corpus
