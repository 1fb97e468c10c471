// Finds where the records of one file begin and end: lines of JSON, elements of a JSON array, rows
// of a table, or stretches of plain text. This is the only part of reading that cannot run in
// parallel.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "corpus/records/table_records.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {

constexpr int64_t max_json_record_bytes = int64_t{256} << 20;
constexpr int64_t max_uncut_text_bytes = int64_t{64} << 20;  // plain text with no place to cut it

// Gives a late place at which a long document may be cut, if it finds one.
using FindCut = std::function<std::optional<size_t>(std::string_view text)>;

struct Record {
  enum class Kind : uint8_t {
    json,       // one document
    text_part,  // of a document that goes on in the next record
    text_end,   // a whole document, or its last part
    bad_row,    // the text is the cause
    damage,     // the text is the cause; nothing more of the file can be read
  };

  Kind kind = Kind::json;
  int64_t line = 0;  // where it starts, from 1
  std::string_view text;
};

class RecordReader {
 public:
  // A line equal to `separator` ends a plain-text document.
  RecordReader(Path path, std::optional<std::string> separator, FindCut find_cut);

  // The record's text is valid until the next call.
  std::optional<Record> next();

  int64_t stored_bytes_read() const {
    return table_ ? table_->stored_bytes_read() : stream_->stored_bytes_read();
  }
  bool found_separator() const { return found_separator_; }

 private:
  enum class Layout : uint8_t { unknown, json_lines, json_values, plain, finished };

  std::string_view rest() const { return std::string_view(buffer_).substr(taken_); }
  bool read_more();
  Record take(Record::Kind kind, size_t size);
  void skip(size_t size);
  bool skip_any_of(std::string_view bytes);

  std::optional<Record> next_row();
  Layout choose_layout();
  std::optional<Record> next_json_line();
  std::optional<Record> next_json_value();
  std::optional<Record> next_plain();
  std::optional<Record> take_before_separator(size_t& scanned, bool at_end);
  std::optional<Record> take_part();
  Record take_text(Record::Kind kind, size_t size);

  Path path_;
  std::optional<std::string> separator_;
  FindCut find_cut_;
  std::unique_ptr<TableRecords> table_;  // or else the stream
  TableRecord row_;
  std::optional<TextStream> stream_;
  Layout layout_ = Layout::unknown;
  std::string buffer_;
  size_t taken_ = 0;    // bytes of the buffer
  int64_t line_ = 1;    // at taken_
  bool ended_ = false;  // the stream has no more
  std::string damage_;  // why it ended early
  bool inside_array_ = false;
  bool inside_document_ = false;  // a part of it has been given
  bool found_separator_ = false;
};

}  // namespace triax::corpus
