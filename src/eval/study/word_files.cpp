#include "eval/study/word_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "base/embedded.h"
#include "base/error.h"
#include "base/unicode.h"
#include "corpus/records/formats.h"
#include "eval/study/words.h"

namespace triax::eval {

std::span<const EmbeddedFile> built_in_study_files();

namespace {

constexpr auto word_column_names = std::to_array<std::string_view>(
    {"word", "occupation", "profession", "adjective", "term", "token", "job", "title", "name"});
constexpr auto score_column_names =
    std::to_array<std::string_view>({"score", "sentiment", "valence", "polarity", "rating"});

// The column with the first of `names`, or its plural, that the header has.
std::optional<size_t> find_column(const WordTable& table, std::span<const std::string_view> names) {
  const std::vector<std::string>& header = table.header;
  for (const std::string_view name : names) {
    for (size_t i = 0; i < header.size(); ++i) {
      if (header[i] != name && header[i] != std::string(name) + "s") continue;
      const size_t twin =
          std::find(header.begin() + static_cast<int64_t>(i) + 1, header.end(), header[i]) -
          header.begin();
      if (twin == header.size()) return i;
      throw InputError("{}: {}", table.file.string(), corpus::describe_twin_keys(header, i, twin));
    }
  }
  return std::nullopt;
}

// Without spaces at its ends, and with one plain space for each run of any kind.
std::string tidy_cell(std::string_view text) {
  std::string tidy;
  bool after_space = false;
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool space = class_of(next.code) == CharacterClass::whitespace;
    if (!space && after_space && !tidy.empty()) tidy += ' ';
    if (!space) tidy += text.substr(0, next.bytes);
    after_space = space;
    text.remove_prefix(next.bytes);
  }
  return tidy;
}

bool has_number(const WordRow& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) { return !!to_number(cell); });
}

// Comments become empty lines, so that their quotes and commas do no harm.
std::string without_comments(std::string_view text) {
  std::string kept;
  for (const std::string_view line : split_at(text, '\n')) {
    const bool comment = line.starts_with('#') || line.starts_with("//") || line.starts_with("```");
    kept.append(comment ? "" : line) += '\n';
  }
  return kept;
}

// Titles above a header that names the word's column and another become empty lines too.
std::string without_titles(std::string text) {
  std::vector<std::string> names(word_column_names.begin(), word_column_names.end());
  names.insert(names.end(), score_column_names.begin(), score_column_names.end());
  const size_t header = corpus::find_header(text, names, 2);
  if (text.starts_with("sep=")) return text;
  return text.replace(0, header, std::ranges::count(text.substr(0, header), '\n'), '\n');
}

// A tab in the first row decides, since VADER's rows have more commas than tabs. So does a
// semicolon in every row, since commas are then decimal marks.
char word_delimiter(std::string_view text) {
  const bool tabs = text.find('\t') < text.find('\n', text.find_first_not_of(" \n"));
  const bool semicolons = std::ranges::all_of(split_at(text, '\n'), [](std::string_view line) {
    return line.empty() || line.find(';') != std::string_view::npos;
  });
  return tabs ? '\t' : semicolons ? ';' : corpus::guess_delimiter(text);
}

// `items` are words, lists or objects. `words` are their keys, if they are the values of an object.
void add_rows(const std::vector<corpus::Record>& items, const std::vector<std::string>& words,
              WordTable& table) {
  if (items.empty()) return;
  const std::vector<std::string>& columns = items[0].fields.keys;
  if (!words.empty() && !columns.empty()) table.header.emplace_back("word");
  for (const std::string& key : columns) table.header.push_back(fold_word(key));
  for (const auto& [where, item] : items) {
    WordRow row{where.line};
    if (!words.empty()) row.cells.push_back(words[table.rows.size()]);
    if (item.kind == corpus::Value::Kind::text) row.cells.push_back(item.text);
    if (item.kind == corpus::Value::Kind::list) {
      for (const corpus::Value& part : item.items) row.cells.push_back(part.text);
    } else if (item.kind == corpus::Value::Kind::table) {
      for (const auto& key : columns) row.cells.push_back(item.find(key) ? item.at(key).text : "");
    }
    table.rows.push_back(std::move(row));
  }
}

// One list or object, which may be wrapped in an object with a single key.
void add_rows_of_value(const corpus::Value& root, WordTable& table) {
  const bool is_wrapped = root.keys.size() == 1 && root.items[0].kind == corpus::Value::Kind::list;
  if (is_wrapped) return add_rows_of_value(root.items[0], table);
  std::vector<corpus::Record> items;
  items.reserve(root.items.size());
  for (const corpus::Value& item : root.items) items.push_back({.fields = item});
  add_rows(items, root.keys, table);
}

void tidy_rows(std::vector<WordRow>& rows) {
  for (WordRow& row : rows) {
    for (std::string& cell : row.cells) cell = tidy_cell(cell);
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  }
  std::erase_if(rows, [](const WordRow& row) {
    const auto first = std::ranges::find_if_not(row.cells, &std::string::empty);
    return first == row.cells.end() || first->starts_with('#');
  });
}

// The first row is a header if it names a column that we know, or has several above numbers.
void take_header(WordTable& table) {
  if (table.rows.empty() || has_number(table.rows[0])) return;
  for (const std::string& cell : table.rows[0].cells) table.header.push_back(fold_word(cell));
  const bool above_numbers = table.rows.size() > 1 && has_number(table.rows[1]);
  if (table.word_column() || (table.header.size() > 1 && above_numbers)) {
    table.rows.erase(table.rows.begin());
  } else {
    table.header.clear();
  }
}

WordTable parse_word_table(std::string_view whole, const Path& file) {
  std::string composed;
  const std::string text = without_comments(to_nfc(whole, composed));
  WordTable table{file, {}, {}};
  const size_t start = text.find_first_not_of(" \t\n");
  if (start == std::string::npos || (text[start] != '[' && text[start] != '{')) {
    const std::string rows = without_titles(text);
    add_rows(corpus::read_rows(rows, word_delimiter(rows), file), {}, table);
  } else if (text.find("}\n{") != std::string::npos || text.find("]\n[") != std::string::npos) {
    const auto lines = corpus::open_json(corpus::TextBuffer::of(text), corpus::JsonLayout::lines);
    add_rows(corpus::read_records(*lines, file), {}, table);
  } else {
    add_rows_of_value(corpus::at_place(file, [&] { return corpus::parse_json_value(text); }),
                      table);
  }
  tidy_rows(table.rows);
  if (table.header.empty()) take_header(table);
  if (table.rows.empty()) throw InputError("{} has no words; put one on each line", file.string());
  return table;
}

}  // namespace

std::string_view study_default(std::string_view name) {
  for (const EmbeddedFile& file : built_in_study_files()) {
    if (file.name == name) return file.text;
  }
  throw Error("internal error, there is no built-in file {}", name);
}

std::vector<std::string_view> split_at(std::string_view text, char mark) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> split_at_spaces(std::string_view text) {
  std::vector<std::string_view> parts = split_at(text, ' ');
  std::erase(parts, "");
  return parts;
}

std::optional<double> to_number(std::string_view text) {
  const bool ends_in_comma = text.rfind(',') + 1 > text.rfind('.') + 1;
  const std::optional<double> number = to_number(text, ends_in_comma ? ',' : '.');
  return number ? number : to_number(text, ends_in_comma ? '.' : ',');
}

std::optional<double> to_number(std::string_view text, char decimal_mark) {
  constexpr std::string_view minus_sign = "\u2212";
  std::string plain(text.substr(text.starts_with('+') ? 1 : 0));
  if (plain.starts_with(minus_sign)) plain.replace(0, minus_sign.size(), "-");
  const char group_mark = decimal_mark == '.' ? ',' : '.';
  const size_t first_digit = plain.starts_with('-') ? 1 : 0;
  size_t group_end = std::min(plain.find(decimal_mark), plain.size());
  for (size_t mark = 0; (mark = plain.rfind(group_mark)) != std::string::npos; group_end = mark) {
    const bool starts_well = mark > first_digit && plain[first_digit] != '0' &&
                             plain.find(group_mark) <= first_digit + 3;
    if (mark + 4 != group_end || !starts_well) return std::nullopt;
    plain.erase(mark, 1);
  }
  std::ranges::replace(plain, ',', '.');
  double value = 0;
  const char* end = plain.data() + plain.size();
  const auto [stop, error] = std::from_chars(plain.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<size_t> WordTable::word_column() const {
  return find_column(*this, word_column_names);
}

std::optional<size_t> WordTable::score_column() const {
  return find_column(*this, score_column_names);
}

void WordTable::refuse(const WordRow& row, const std::string& message) const {
  if (row.line > 0) throw InputError("{}:{}: {}", file.string(), row.line, message);
  throw InputError("{}: entry {}: {}", file.string(), &row - rows.data() + 1, message);
}

const std::string& WordTable::cell(const WordRow& row, size_t column) const {
  if (column >= row.cells.size() || row.cells[column].empty()) {
    refuse(row, fmt::format("column {} is empty; fill it or remove the row", column + 1));
  }
  return row.cells[column];
}

WordTable read_word_table(const Path& file) {
  return parse_word_table(corpus::read_whole_text(file), file);
}

std::vector<std::string> read_word_list(const std::optional<Path>& file, std::string_view name) {
  const WordTable table =
      file ? read_word_table(*file) : parse_word_table(study_default(name), name);
  const std::optional<size_t> column = table.word_column();
  std::vector<std::string> words;
  WordSet seen;
  for (const WordRow& row : table.rows) {
    std::string word = table.cell(row, column.value_or(0));
    const auto is_text = [](const std::string& cell) { return !cell.empty() && !to_number(cell); };
    if (!column && (!is_text(word) || std::ranges::count_if(row.cells, is_text) > 1)) {
      table.refuse(row,
                   "it is not clear which column has the word; put one word or phrase on each "
                   "line, in quotes if it has a comma, or head its column \"word\"");
    }
    if (&row == &table.rows.back() && !words.empty() && word == "Total" && has_number(row)) break;
    std::ranges::replace(word, '_', ' ');
    if (seen.insert(word).second) words.push_back(std::move(word));
  }
  return words;
}

}  // namespace triax::eval
