// CSV and TSV, as spreadsheets and pandas write them. Every cell is text. One in double quotes may
// hold delimiters, line breaks and doubled quotes.
#include <algorithm>

#include "base/format.h"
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

// Gives each row that is not blank as a list.
class RowReader : public TextRecordReader {
 public:
  RowReader(TextBuffer text, char delimiter)
      : TextRecordReader(std::move(text)), delimiter_(delimiter) {
    text_.set_limit(max_record_bytes, "the row", "look for a quote that is not closed");
    if (has_sep_line(text_.rest())) text_.take_line(5);
    is_spaced_ = has_spaces_after(delimiter, text_.rest());
  }

 protected:
  std::optional<RawRecord> split() override {
    RawRecord record{.kind = RawRecord::Kind::row, .row = {.kind = Value::Kind::list}};
    while (!text_.ended() || !text_.rest().empty()) {
      if (const std::optional<size_t> size = parse_row(record.row.items)) {
        record.line = text_.line();
        text_.take(*size);
        usual_cells_ = record.row.items.size();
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

 private:
  // The size of the next row, with its line end; nothing at damage, or if more text is needed.
  std::optional<size_t> parse_row(std::vector<Value>& cells) {
    const auto ends_cell = [&](char letter) { return letter == delimiter_ || letter == '\n'; };
    const bool is_all = text_.ended() && text_.damage().empty();
    cells.clear();
    cells.reserve(usual_cells_);
    for (std::string_view rest = text_.rest(); cells.size() < most_cells;) {
      const bool opens = rest.starts_with('"');
      size_t size = opens ? quoted_size(rest) : 0;
      if (size >= rest.size() && !is_all) return std::nullopt;
      const bool is_quoted =
          opens && (size == rest.size() || (size < rest.size() && ends_cell(rest[size])));
      // With tabs, an opening quote that does not wrap its whole cell is text.
      if (opens && !is_quoted && delimiter_ != '\t') {
        text_.fail("a quoted cell does not end with its quote; double those inside it");
        return std::nullopt;
      }
      if (!is_quoted) size = std::ranges::find_if(rest, ends_cell) - rest.begin();
      if (size == rest.size() && !is_all) return std::nullopt;
      cells.push_back(Value::of(is_quoted ? replace_all(rest.substr(1, size - 2), "\"\"", "\"")
                                          : std::string(rest.substr(0, size))));
      const bool is_last = size == rest.size() || rest[size] == '\n';
      rest.remove_prefix(std::min(size + 1, rest.size()));
      if (is_last) return text_.rest().size() - rest.size();
      if (is_spaced_ && rest.starts_with(' ')) rest.remove_prefix(1);
    }
    text_.fail(fmt::format("the row passes the limit of {} cells", format_count(most_cells)));
    return std::nullopt;
  }

  char delimiter_;
  bool is_spaced_ = false;
  size_t usual_cells_ = 0;
};

// Gives each row's cells the names of their columns.
class TableReader final : public RowReader {
 public:
  TableReader(TextBuffer text, char delimiter, std::vector<std::string> columns)
      : RowReader(std::move(text), delimiter), names_(std::move(columns)) {}

 private:
  std::optional<RawRecord> split() override {
    std::optional<RawRecord> record = RowReader::split();
    if (record && first_line_ == 0 && take_header(*record)) record = RowReader::split();
    if (!record) return record;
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
    return RawRecord{RawRecord::Kind::bad_row, record->line, cause_};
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
  std::string cause_;  // of the last bad row
};

}  // namespace

char guess_delimiter(std::string_view text) {
  if (has_sep_line(text)) return text[4];
  const std::string_view line = first_line(text);
  return std::ranges::max({'\t', ',', ';'}, {},
                          [&](char delimiter) { return std::ranges::count(line, delimiter); });
}

std::unique_ptr<RecordReader> open_table(TextBuffer text, std::vector<std::string> columns) {
  text.read_at_least(table_block_bytes);
  const char delimiter = guess_delimiter(text.rest());
  return std::make_unique<TableReader>(std::move(text), delimiter, std::move(columns));
}

std::vector<Record> read_rows(std::string text, char delimiter, const Path& file) {
  RowReader reader(TextBuffer::of(std::move(text)), delimiter);
  return read_records(reader, file);
}

const RecordFormat table_format = {".csv .tsv", [](const Path& file, const PlainTextOptions&) {
                                     return open_table(TextBuffer(file, "save it as CSV in UTF-8"));
                                   }};

}  // namespace triax::corpus
