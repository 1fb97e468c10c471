#include "corpus/tasks/records.h"

#include <algorithm>
#include <span>

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/delimited.h"
#include "corpus/records/table_records.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

// The size of the object that starts `text`, by its brackets and quotes alone.
size_t json_object_size(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (in_string && byte == '\n') return at;  // the parser will say why
    if (in_string && byte == '\\') ++at;
    if (byte == '"') in_string = !in_string;
    if (in_string) continue;
    if (byte == '{') ++depth;
    if (byte == '}' && --depth == 0) return at + 1;
  }
  return text.size();
}

// Objects one after another, on one line or many, alone or in arrays.
std::vector<DataRecord> parse_json_records(std::string_view text, const Path& file) {
  std::vector<DataRecord> records;
  bool in_array = false;
  for (int64_t line = 1; !text.empty();) {
    size_t size = 1;
    if (text[0] == '{') {
      size = json_object_size(text);
      const std::string place = fmt::format("{}:{}", file.string(), line);
      records.push_back(
          {place, at_place(place, [&] { return parse_json_value(text.substr(0, size)); })});
    } else if (text[0] == (in_array ? ']' : '[')) {
      in_array = !in_array;
    } else if (text.starts_with(utf8_byte_order_mark)) {  // left by joining files
      size = utf8_byte_order_mark.size();
    } else if (std::string_view(" \t\n,").find(text[0]) == std::string_view::npos) {
      throw InputError("{}:{}: \"{}\" is not a JSON object; write each record as {{...}}",
                       file.string(), line, printable(text.substr(0, text.find('\n')), 30));
    }
    line += std::ranges::count(text.substr(0, size), '\n');
    text.remove_prefix(size);
  }
  if (in_array) throw InputError("{}: the JSON array is cut off; repair the file", file.string());
  return records;
}

std::vector<DataRecord> parse_table_records(std::string_view text, const Path& file,
                                            const std::vector<std::string>& columns) {
  std::vector<DelimitedRow> table = parse_delimited(text, guess_delimiter(text), file);
  std::span<DelimitedRow> rows = table;
  if (rows.empty()) return {};
  std::vector<std::string> names = column_names(rows[0].cells);
  // A cell of data may happen to equal one name, so the last one decides.
  if (names.size() == columns.size() && std::ranges::count(names, columns.back()) == 0) {
    names = columns;
  } else {
    rows = rows.subspan(1);
  }

  std::vector<DataRecord> records;
  records.reserve(rows.size());
  for (DelimitedRow& row : rows) {
    DataRecord record{fmt::format("{}:{}", file.string(), row.line),
                      {.kind = Value::Kind::table, .keys = names}};
    at_place(record.place, [&] { fit_to_columns(row.cells, names.size(), table[0].line); });
    record.fields.items.reserve(names.size());
    for (std::string& cell : row.cells) record.fields.items.push_back(Value::of(std::move(cell)));
    records.push_back(std::move(record));
  }
  return records;
}

std::vector<DataRecord> read_columnar_records(const Path& file) {
  const std::unique_ptr<TableRecords> table = open_columnar(file);
  std::vector<DataRecord> records;
  int64_t bytes = 0;
  for (TableRecord row; table->next(row);) {
    const std::string place = fmt::format("{}:{}", file.string(), row.line);
    if (row.kind != TableRecord::Kind::row) throw InputError("{}: {}", place, row.text);
    bytes += std::ssize(row.text);
    if (bytes > max_whole_text_bytes) {
      throw InputError("{}: passes the limit of {}; use a part of it", file.string(),
                       format_bytes(max_whole_text_bytes));
    }
    records.push_back({place, at_place(place, [&] { return parse_json_value(row.text); })});
  }
  return records;
}

}  // namespace

std::vector<DataRecord> read_records(const Path& file, const std::vector<std::string>& columns) {
  if (is_columnar_file(file)) return read_columnar_records(file);
  const std::string ending = ascii_lowered(file.extension().native());
  if (ending == ".zip" || ending == ".tgz" || file.stem().extension() == ".tar") {
    throw InputError("{}: is an archive; unpack it and name the folder", file.string());
  }
  const std::string text = read_whole_text(file);
  const std::string_view start = strip(text);
  if (start.starts_with("version https://git-lfs")) {
    throw InputError("{}: is a Git LFS pointer; fetch the data with `git lfs pull`", file.string());
  }
  const bool json =
      start.starts_with('{') || start.starts_with('[') || ending == ".json" || ending == ".jsonl";
  return json ? parse_json_records(text, file) : parse_table_records(text, file, columns);
}

}  // namespace triax::corpus
