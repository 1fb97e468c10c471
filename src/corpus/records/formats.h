// The formats of records. Each is a file NAME_format.cpp, and an entry in record_reader.cpp's list.
#pragma once

#include "base/plugin.h"
#include "corpus/records/record_reader.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {

struct RecordFormat {
  std::string_view endings;  // as in ".csv .tsv"
  std::unique_ptr<RecordReader> (*open)(const Path& file, const RecordOptions& options);
};

extern const RecordFormat json_format, plain_format, table_format, columnar_format;

// By the name's ending, before any .gz or .zst; null if no format has it.
const RecordFormat* format_by_name(const Path& file);

// The base of the formats that are text. It gives the buffer's damage as the last record.
class TextRecordReader : public RecordReader {
 public:
  explicit TextRecordReader(TextBuffer text) : text_(std::move(text)) {}

  std::optional<RawRecord> next() final;
  int64_t stored_bytes_read() const final { return text_.stored_bytes_read(); }

 protected:
  virtual std::optional<RawRecord> split() = 0;  // takes the next record off the buffer

  TextBuffer text_;
  std::string cause_;  // of the last record that was skipped

 private:
  std::optional<RawRecord> next_after_damage();

  bool is_finished_ = false;
};

// `values` follow each other on one line or many, alone or in arrays.
enum class JsonLayout : uint8_t { by_first_line, lines, values };

bool looks_like_json(std::string_view start);  // an object with a key, or an array of such
std::unique_ptr<RecordReader> open_json(TextBuffer text, JsonLayout layout);

std::unique_ptr<RecordReader> open_plain(TextBuffer text, const Path& file,
                                         const RecordOptions& options);

// The one stated in Excel's line "sep=;". Else tab, comma or semicolon: the one that the first line
// has most of, in that order among equals.
char guess_delimiter(std::string_view text);

// The header is the row that names `fields`, below any titles and comments, or else the first. That
// one is data if it has as many cells as `columns` and lacks their last name.
std::unique_ptr<RecordReader> open_table(TextBuffer text, const std::vector<std::string>& fields,
                                         std::vector<std::string> columns = {});

// How many bytes of titles and comments lie above the row that names `fields`; 0 if none does.
size_t find_header(std::string_view text, const std::vector<std::string>& fields,
                   int least_named = 1);

// Every row but the blank ones, a header too, each as a list of any number of cells.
std::vector<Record> read_rows(std::string text, char delimiter, const Path& file);

class ArrowPlugin : public Plugin {
 public:
  virtual std::unique_ptr<RecordReader> open(const Path& file,
                                             const RecordOptions& options) const = 0;
};

const Loaded<ArrowPlugin>& arrow_plugin();

// Parquet or Arrow, by its name or its first bytes.
bool is_columnar_file(const Path& file);

}  // namespace triax::corpus
