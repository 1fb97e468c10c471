#include "corpus/records/record_reader.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/progress.h"
#include "corpus/records/input_files.h"

namespace triax::corpus {
namespace {

constexpr size_t text_part_bytes = size_t{1} << 18;
constexpr size_t inspected_bytes = 4096;  // to tell the layout
constexpr size_t nowhere = std::string_view::npos;
constexpr std::string_view blanks = " \t\n";

int64_t count_line_ends(std::string_view text) {
  int64_t count = 0;
  for (size_t end = text.find('\n'); end != nowhere; end = text.find('\n', end + 1)) ++count;
  return count;
}

std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(blanks), text.size()));
}

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// An object with a key, or an array of such.
bool looks_like_json(std::string_view start) {
  start = without_leading_blanks(start);
  if (start.starts_with('[')) start = without_leading_blanks(start.substr(1));
  return start.starts_with('{') && without_leading_blanks(start.substr(1)).starts_with('"');
}

// Finds the end of a JSON value by its brackets and quotes alone.
class JsonValueScanner {
 public:
  // `text` starts with the value, and is longer at each call.
  std::optional<size_t> find_end(std::string_view text) {
    for (; position_ < text.size(); ++position_) {
      const char byte = text[position_];
      if (in_string_) {
        if (byte == '\\') ++position_;
        in_string_ = byte != '"';
      } else if (byte == '"') {
        in_string_ = true;
      } else if (byte == '{' || byte == '[') {
        ++depth_;
      } else if (depth_ > 0 && (byte == '}' || byte == ']')) {
        if (--depth_ == 0) return position_ + 1;
      } else if (depth_ == 0 && position_ > 0 && (byte == ',' || byte == ']' || byte == '\n')) {
        return position_;
      }
    }
    return std::nullopt;
  }

 private:
  size_t position_ = 0;
  int64_t depth_ = 0;
  bool in_string_ = false;
};

}  // namespace

RecordReader::RecordReader(Path path, std::optional<std::string> separator, FindCut find_cut)
    : path_(std::move(path)), separator_(std::move(separator)), find_cut_(std::move(find_cut)) {
  if (is_columnar_file(path_)) {
    table_ = open_columnar(path_);
  } else if (format_by_name(path_) == TextFormat::delimited) {
    table_ = open_delimited(path_);
  } else {
    stream_.emplace(path_);
  }
  if (separator_) separator_->resize(without_trailing_blanks(*separator_).size());
}

std::optional<Record> RecordReader::next() {
  if (table_) return next_row();
  if (layout_ == Layout::unknown) layout_ = choose_layout();
  if (layout_ == Layout::finished) return std::nullopt;
  if (const auto record = layout_ == Layout::plain        ? next_plain()
                          : layout_ == Layout::json_lines ? next_json_line()
                                                          : next_json_value()) {
    return record;
  }
  layout_ = Layout::finished;
  if (damage_.empty()) return std::nullopt;
  return Record{Record::Kind::damage, line_, damage_};
}

std::optional<Record> RecordReader::next_row() {
  if (!table_->next(row_)) return std::nullopt;
  constexpr Record::Kind kinds[] = {Record::Kind::json, Record::Kind::bad_row,
                                    Record::Kind::damage};
  return Record{kinds[static_cast<int>(row_.kind)], row_.line, row_.text};
}

// False at the end of the file, and at damage.
bool RecordReader::read_more() {
  if (ended_) return false;
  buffer_.erase(0, std::exchange(taken_, 0));
  try {
    const bool plain = layout_ == Layout::plain;
    const int64_t limit = plain ? max_uncut_text_bytes : max_json_record_bytes;
    if (std::ssize(buffer_) > limit) {
      buffer_.clear();
      throw DamageError("{} passes the limit of {}; split it into documents",
                        plain ? "text with no place to cut it" : "the record", format_bytes(limit));
    }
    ended_ = !stream_->append_to(buffer_);
  } catch (const DamageError& error) {
    damage_ = error.what();
    ended_ = true;
  }
  return !ended_;
}

Record RecordReader::take(Record::Kind kind, size_t size) {
  const Record record{kind, line_, rest().substr(0, size)};
  skip(size);
  return record;
}

void RecordReader::skip(size_t size) {
  const std::string_view skipped = rest().substr(0, size);
  line_ += count_line_ends(skipped);
  taken_ += skipped.size();
}

// False if nothing else is left.
bool RecordReader::skip_any_of(std::string_view bytes) {
  do {
    skip(rest().find_first_not_of(bytes));
  } while (rest().empty() && read_more());
  return !rest().empty();
}

RecordReader::Layout RecordReader::choose_layout() {
  while (buffer_.size() < inspected_bytes && read_more()) {
  }
  if (looks_binary(buffer_)) {
    buffer_.clear();
    ended_ = true;
    damage_ =
        "this is not text in UTF-8, or in UTF-16 with a byte-order mark; convert it to JSON Lines "
        "or plain text, which may be compressed with gzip or zstd";
    return Layout::json_lines;
  }
  const std::optional<TextFormat> named = format_by_name(path_);
  const std::string_view start = without_leading_blanks(buffer_);
  const std::string_view first_line = without_trailing_blanks(start.substr(0, start.find('\n')));
  if (named == TextFormat::plain && looks_like_json(start)) {
    note(fmt::format("{}: read as plain text; if it is JSON, name it .jsonl", path_.string()));
  }
  if (named ? named == TextFormat::plain : !looks_like_json(start)) {
    if (!separator_ && start.find("\n<|endoftext|>\n") != nowhere) {
      note(fmt::format("{}: read as one document; to split it, give the separator '<|endoftext|>'",
                       path_.string()));
    }
    return Layout::plain;
  }
  // A record goes on in the next line, which is indented or starts with a key.
  const size_t next_line = start.find('\n') + 1;
  const bool is_open =
      first_line.ends_with(',') || first_line.ends_with('[') || first_line.ends_with('{');
  const bool spans_lines =
      is_open && next_line > 0 && start.find_first_of(" \t\"", next_line) == next_line;
  return start.starts_with('[') || first_line == "{" || spans_lines ? Layout::json_values
                                                                    : Layout::json_lines;
}

std::optional<Record> RecordReader::next_json_line() {
  if (!skip_any_of(blanks)) return std::nullopt;
  size_t scanned = 0;
  do {
    const size_t end = rest().find('\n', scanned);
    if (end != nowhere) {
      const Record record{Record::Kind::json, line_++, rest().substr(0, end)};
      taken_ += end + 1;
      return record;
    }
    scanned = rest().size();
  } while (read_more());
  if (!damage_.empty()) return std::nullopt;
  return take(Record::Kind::json, nowhere);
}

std::optional<Record> RecordReader::next_json_value() {
  while (skip_any_of(" \t\n,") && rest()[0] == (inside_array_ ? ']' : '[')) {
    inside_array_ = !inside_array_;
    skip(1);
  }
  JsonValueScanner scanner;
  do {
    if (const auto end = scanner.find_end(rest())) return take(Record::Kind::json, *end);
  } while (read_more());
  if (damage_.empty() && (inside_array_ || !rest().empty())) {
    damage_ = "the JSON is cut off, or a bracket or quote is not closed; repair the file";
  }
  return std::nullopt;
}

std::optional<Record> RecordReader::next_plain() {
  size_t scanned = 0;
  size_t cut_at = text_part_bytes;
  do {
    if (const auto record = take_before_separator(scanned, false)) return record;
    if (rest().size() < cut_at) continue;
    if (const auto record = take_part()) return record;
    cut_at = std::min<size_t>(4 * rest().size(), max_uncut_text_bytes);  // keeps vain searches few
  } while (read_more());

  if (!damage_.empty()) buffer_.resize(taken_ + (rest().rfind('\n') + 1));  // to whole lines
  scanned = std::min(scanned, rest().size());
  if (const auto record = take_before_separator(scanned, true)) return record;
  if (rest().empty() && !inside_document_) return std::nullopt;
  return take_text(Record::Kind::text_end, rest().size());
}

// Looks at the lines that end after `scanned`, which it advances.
std::optional<Record> RecordReader::take_before_separator(size_t& scanned, bool at_end) {
  if (!separator_) return std::nullopt;
  const std::string_view text = rest();
  size_t end = text.find('\n', scanned);
  size_t begin =
      scanned == 0 || (end == nowhere && !at_end) ? 0 : text.rfind('\n', scanned - 1) + 1;
  for (; begin < text.size() && (end != nowhere || at_end); end = text.find('\n', begin)) {
    const std::string_view line = text.substr(begin, end - begin);
    const bool whole_line = begin > 0 || !inside_document_;
    if (whole_line && without_trailing_blanks(line) == *separator_) {
      found_separator_ = true;
      const Record record = take_text(Record::Kind::text_end, begin);
      skip(line.size() + 1);
      return record;
    }
    begin += line.size() + 1;
  }
  scanned = text.size();
  return std::nullopt;
}

std::optional<Record> RecordReader::take_part() {
  // A last line that is short so far may yet turn out to be a separator.
  const size_t lines_end = rest().rfind('\n') + 1;
  const bool long_line = rest().size() - lines_end >= text_part_bytes / 2;
  const std::optional<size_t> cut = find_cut_(rest().substr(0, long_line ? nowhere : lines_end));
  if (!cut) return std::nullopt;
  return take_text(Record::Kind::text_part, *cut);
}

// Between separators, a document has no blank lines before it and no whitespace after it.
Record RecordReader::take_text(Record::Kind kind, size_t size) {
  if (separator_ && !inside_document_) {
    const std::string_view text = rest().substr(0, size);
    const size_t blank_lines = text.rfind('\n', text.find_first_not_of(blanks)) + 1;
    skip(blank_lines);
    size -= blank_lines;
  }
  Record record = take(kind, size);
  inside_document_ = kind == Record::Kind::text_part;
  if (separator_ && !inside_document_) record.text = without_trailing_blanks(record.text);
  return record;
}

}  // namespace triax::corpus
