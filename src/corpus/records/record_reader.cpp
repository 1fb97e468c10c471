#include "corpus/records/record_reader.h"

#include <utility>

#include "base/json_string.h"
#include "corpus/records/formats.h"
#include "corpus/records/input_files.h"

namespace triax::corpus {
namespace {

constexpr const RecordFormat* record_formats[] = {&json_format, &plain_format, &table_format,
                                                  &columnar_format};

Value parse_fields(RawRecord& record) {
  if (!record.has_fields()) throw InputError(std::string(record.text));
  if (record.kind == RawRecord::Kind::json) return parse_json_value(record.text);
  for (Value& cell : record.row.items) {
    if (const auto invalid = find_invalid_byte(cell.text)) throw InputError(invalid->message);
    if (cell.kind == Value::Kind::json) cell = parse_json_value(cell.text);
  }
  return std::move(record.row);
}

// Read as prose, its headers and markup would pass for one document.
void refuse_crawl(const Path& file, std::string_view start) {
  if (start.starts_with("filedesc://")) {
    throw InputError(
        "{}: is an ARC file, which is not supported; convert it to WARC for triax curate",
        file.string());
  }
  if (start.starts_with("WARC/1.") || start.starts_with("WARC/0.")) {
    throw InputError("{}: is a WARC file; take its text out with triax curate", file.string());
  }
}

}  // namespace

int64_t RawRecord::size() const {
  if (kind != Kind::row) return std::ssize(text);
  size_t bytes = 1;
  for (const std::string& key : row.keys) bytes += json_string_size(key) + 2;
  for (const Value& cell : row.items) {
    bytes += cell.kind == Value::Kind::json ? cell.text.size() : json_string_size(cell.text);
  }
  return static_cast<int64_t>(bytes);
}

std::optional<RawRecord> TextRecordReader::next() {
  std::optional<RawRecord> record =
      is_finished_ || text_.has_skipped_member() ? std::nullopt : split();
  if (!record) record = next_after_damage();
  return record;
}

std::optional<RawRecord> TextRecordReader::next_after_damage() {
  if (text_.has_skipped_member() || text_.skip_damaged_member()) {
    cause_ = text_.take_skipped_member();
    return RawRecord{RawRecord::Kind::skipped, text_.line() - 1, cause_};
  }
  if (std::exchange(is_finished_, true) || text_.damage().empty()) return std::nullopt;
  return RawRecord{RawRecord::Kind::damage, text_.line(), text_.damage()};
}

const RecordFormat* format_by_name(const Path& file) {
  const std::string ending = plain_name(file).extension();
  for (const RecordFormat* format : record_formats) {
    const std::string endings = std::string(format->endings) + ' ';
    if (!ending.empty() && endings.find(ending + ' ') != std::string::npos) return format;
  }
  return nullptr;
}

std::unique_ptr<RecordReader> open_records(const Path& file, const RecordOptions& options) {
  const RecordFormat* format = is_columnar_file(file) ? &columnar_format : format_by_name(file);
  if (format != nullptr) return format->open(file, options);
  TextBuffer text(file, options.checksum);  // a pipe can be opened only once
  refuse_crawl(file, text.rest());
  if (looks_like_json(text.rest())) return open_json(std::move(text), JsonLayout::by_first_line);
  return open_plain(std::move(text), file, options);
}

std::vector<Record> read_records(RecordReader& reader, const Path& file) {
  std::vector<Record> records;
  int64_t bytes = 0;
  while (std::optional<RawRecord> record = reader.next()) {
    check_whole_size(file, bytes += record->size());  // a columnar file may unpack to any size
    const Location where{file, record->line};
    records.push_back({where, at_place(where.text(), [&] { return parse_fields(*record); })});
  }
  return records;
}

}  // namespace triax::corpus
