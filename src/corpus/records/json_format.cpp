// JSON Lines, arrays of objects, and objects that span lines.
#include <algorithm>

#include "corpus/records/formats.h"

namespace triax::corpus {
namespace {

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

// Whether the text starts an array, or a record that goes on in an indented line or with a key.
bool spans_lines(std::string_view start) {
  start = after_blanks(start);
  std::string_view line = start.substr(0, start.find('\n'));
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  const size_t next_line = start.find('\n') + 1;
  const bool is_open = line.ends_with(',') || line.ends_with('[') || line.ends_with('{');
  return start.starts_with('[') || line == "{" ||
         (is_open && next_line > 0 && start.find_first_of(" \t\"", next_line) == next_line);
}

// Finds the end of a value by its brackets and quotes alone, so that a record that a parser would
// refuse is reported alone, and the next one is still found.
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

class JsonLinesReader final : public TextRecordReader {
  using TextRecordReader::TextRecordReader;

  std::optional<RawRecord> split() override {
    if (!text_.skip_any_of(" \t\n")) return std::nullopt;
    const int64_t line = text_.line();
    size_t scanned = 0;
    do {
      const size_t end = text_.rest().find('\n', scanned);
      if (end != std::string::npos)
        return RawRecord{RawRecord::Kind::json, line, text_.take_line(end)};
      scanned = text_.rest().size();
    } while (text_.read_more());
    if (!text_.damage().empty()) return std::nullopt;
    return RawRecord{RawRecord::Kind::json, line, text_.take(scanned)};
  }
};

class JsonValuesReader final : public TextRecordReader {
  using TextRecordReader::TextRecordReader;

  std::optional<RawRecord> split() override {
    // Joining files leaves their byte-order marks between the values.
    while (text_.skip_any_of(" \t\n,\xef\xbb\xbf") && text_.rest()[0] == (in_array_ ? ']' : '[')) {
      in_array_ = !in_array_;
      text_.take(1);
    }
    JsonValueScanner scanner;
    do {
      if (const auto end = scanner.find_end(text_.rest())) {
        return RawRecord{RawRecord::Kind::json, text_.line(), text_.take(*end)};
      }
    } while (text_.read_more());
    if (text_.damage().empty() && (in_array_ || !text_.rest().empty())) {
      text_.fail("the JSON is cut off, or a bracket or quote is not closed; repair the file");
    }
    return std::nullopt;
  }

  bool in_array_ = false;
};

}  // namespace

bool looks_like_json(std::string_view start) {
  start = after_blanks(start);
  if (start.starts_with('[')) start = after_blanks(start.substr(1));
  return start.starts_with('{') && after_blanks(start.substr(1)).starts_with('"');
}

std::unique_ptr<RecordReader> open_json(TextBuffer text, JsonLayout layout) {
  text.set_limit(max_record_bytes, "the record", "split it into documents");
  if (layout == JsonLayout::by_first_line ? spans_lines(text.rest())
                                          : layout == JsonLayout::values) {
    return std::make_unique<JsonValuesReader>(std::move(text));
  }
  return std::make_unique<JsonLinesReader>(std::move(text));
}

const RecordFormat json_format = {
    ".jsonl .ndjson .json", [](const Path& file, const RecordOptions& options) {
      return open_json(TextBuffer(file, options.checksum), JsonLayout::by_first_line);
    }};

}  // namespace triax::corpus
