#include "corpus/records/table_records.h"

#include <algorithm>
#include <fstream>

#include "base/format.h"
#include "base/json_string.h"
#include "corpus/records/delimited.h"
#include "corpus/records/input_files.h"
#include "corpus/records/record_reader.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

class DelimitedRecords final : public TableRecords {
 public:
  explicit DelimitedRecords(const Path& file) : stream_(file) {}

  bool next(TableRecord& record) override {
    try {
      if (!parser_) read_header();
      if (!read_row()) return false;
    } catch (const DamageError& error) {
      record = {TableRecord::Kind::damage, line_, error.what()};
      parser_.emplace("", ',');
      buffer_.clear();
      taken_ = 0;
      damage_.clear();
      return ended_ = true;
    }
    record.line = row_line_;
    try {
      fit_to_columns(cells_, keys_.size(), header_line_);
    } catch (const DamageError& error) {
      record = {TableRecord::Kind::bad_row, row_line_, error.what()};
      return true;
    }
    record.kind = TableRecord::Kind::row;
    record.text.clear();
    for (size_t i = 0; i < keys_.size(); ++i)
      append_json_string(cells_[i], record.text += keys_[i]);
    record.text += '}';
    return true;
  }

  int64_t stored_bytes_read() const override { return stream_.stored_bytes_read(); }

 private:
  std::string_view rest() const { return std::string_view(buffer_).substr(taken_); }

  // It at least doubles what is at hand, so that a long row is parsed only a few times.
  void read_more() {
    if (!damage_.empty()) throw DamageError("{}", damage_);
    buffer_.erase(0, std::exchange(taken_, 0));
    if (std::ssize(buffer_) >= max_json_record_bytes) {
      throw DamageError("the row passes the limit of {}; look for a quote that is not closed",
                        format_bytes(max_json_record_bytes));
    }
    const size_t wanted = std::clamp<size_t>(2 * buffer_.size(), 1 << 16, max_json_record_bytes);
    try {
      while (!ended_ && buffer_.size() < wanted) ended_ = !stream_.append_to(buffer_);
    } catch (const DamageError& error) {
      damage_ = error.what();  // for when the rows before it have been given
    }
  }

  // The next that is not blank.
  bool read_row() {
    while (!ended_ || !rest().empty()) {
      const std::optional<size_t> size = parser_->parse(rest(), ended_, cells_);
      if (!size) {
        read_more();
        continue;
      }
      row_line_ = line_;
      line_ += std::ranges::count(rest().substr(0, *size), '\n');
      taken_ += *size;
      if (!is_blank_row(cells_)) return true;
    }
    return false;
  }

  void read_header() {
    read_more();
    if (looks_binary(buffer_)) {
      throw DamageError(
          "this is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as CSV in "
          "UTF-8");
    }
    taken_ = sep_line_size(buffer_);
    if (taken_ > 0) ++line_;
    parser_.emplace(rest(), guess_delimiter(buffer_));
    if (!read_row()) return;
    header_line_ = row_line_;
    for (const std::string& name : column_names(cells_)) {
      keys_.push_back((keys_.empty() ? "{" : ",") + json_string(name) + ":");
    }
  }

  TextStream stream_;
  std::string buffer_;
  size_t taken_ = 0;
  int64_t line_ = 1;  // at taken_
  bool ended_ = false;
  std::string damage_;
  std::optional<RowParser> parser_;
  std::vector<std::string> keys_;  // as JSON, with what goes before and after each
  int64_t header_line_ = 1;
  std::vector<std::string> cells_;
  int64_t row_line_ = 1;
};

}  // namespace

const Loaded<ArrowPlugin>& arrow_plugin() {
  static const auto loaded = load_plugin<ArrowPlugin>("arrow", "Apache Arrow");
  return loaded;
}

bool is_columnar_file(const Path& file) {
  if (format_by_name(file) == TextFormat::columnar) return true;
  std::error_code ignored;
  if (!is_regular_file(file, ignored)) return false;  // a pipe can be read only once
  std::string start(8, ' ');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start.starts_with("PAR1\x15") || start == std::string_view("ARROW1\0\0", 8);
}

std::unique_ptr<TableRecords> open_columnar(const Path& file) {
  if (arrow_plugin().plugin != nullptr) return arrow_plugin().plugin->open(file);
  throw InputError("{}: cannot be read, since {}; see docs/install.md, or convert it to JSON Lines",
                   file.string(), arrow_plugin().fault);
}

std::unique_ptr<TableRecords> open_delimited(const Path& file) {
  return std::make_unique<DelimitedRecords>(file);
}

}  // namespace triax::corpus
