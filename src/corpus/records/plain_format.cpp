// Plain text: one document, or those between separator lines. A long one comes in parts.
#include <algorithm>

#include "base/progress.h"
#include "corpus/records/formats.h"

namespace triax::corpus {
namespace {

constexpr size_t text_part_bytes = size_t{1} << 18;
constexpr int64_t max_uncut_text_bytes = int64_t{64} << 20;
constexpr size_t nowhere = std::string_view::npos;
constexpr std::string_view blanks = " \t\n";

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

class PlainReader final : public TextRecordReader {
 public:
  PlainReader(TextBuffer text, const RecordOptions& options)
      : TextRecordReader(std::move(text)),
        separator_(options.separator),
        find_cut_(options.find_cut) {
    text_.set_limit(max_uncut_text_bytes, "text with no place to cut it",
                    "split it into documents");
    if (separator_) separator_->resize(without_trailing_blanks(*separator_).size());
  }

  bool found_separator() const override { return found_separator_; }

 private:
  std::optional<RawRecord> split() override {
    size_t scanned = 0;
    size_t cut_at = text_part_bytes;
    do {
      if (auto record = take_before_separator(scanned, false)) return record;
      if (!find_cut_ || text_.rest().size() < cut_at) continue;
      if (auto record = take_part()) return record;
      cut_at =
          std::min<size_t>(4 * text_.rest().size(), max_uncut_text_bytes);  // few searches fail
    } while (text_.read_more());

    if (!text_.damage().empty()) text_.drop_unfinished_line();
    scanned = std::min(scanned, text_.rest().size());
    if (auto record = take_before_separator(scanned, true)) return record;
    if (text_.rest().empty() && !inside_document_) return std::nullopt;
    return take_text(RawRecord::Kind::text_end, text_.rest().size());
  }

  // Looks at the lines that end after `scanned`, which it advances.
  std::optional<RawRecord> take_before_separator(size_t& scanned, bool at_end) {
    if (!separator_) return std::nullopt;
    const std::string_view text = text_.rest();
    size_t end = text.find('\n', scanned);
    size_t begin =
        scanned == 0 || (end == nowhere && !at_end) ? 0 : text.rfind('\n', scanned - 1) + 1;
    for (; begin < text.size() && (end != nowhere || at_end); end = text.find('\n', begin)) {
      const std::string_view line = text.substr(begin, end - begin);
      const bool whole_line = begin > 0 || !inside_document_;
      if (whole_line && without_trailing_blanks(line) == *separator_) {
        found_separator_ = true;
        RawRecord record = take_text(RawRecord::Kind::text_end, begin);
        text_.take(line.size() + 1);
        return record;
      }
      begin += line.size() + 1;
    }
    scanned = text.size();
    return std::nullopt;
  }

  std::optional<RawRecord> take_part() {
    // A last line that is short so far may yet turn out to be a separator.
    const std::string_view text = text_.rest();
    const size_t lines_end = text.rfind('\n') + 1;
    const bool long_line = text.size() - lines_end >= text_part_bytes / 2;
    const std::optional<size_t> cut = find_cut_(text.substr(0, long_line ? nowhere : lines_end));
    if (!cut) return std::nullopt;
    return take_text(RawRecord::Kind::text_part, *cut);
  }

  // Between separators, a document has no blank lines before it and no whitespace after it.
  RawRecord take_text(RawRecord::Kind kind, size_t size) {
    if (separator_ && !inside_document_) {
      const std::string_view text = text_.rest().substr(0, size);
      size -= text_.take(text.rfind('\n', text.find_first_not_of(blanks)) + 1).size();
    }
    RawRecord record{kind, text_.line(), text_.take(size)};
    inside_document_ = kind == RawRecord::Kind::text_part;
    if (separator_ && !inside_document_) record.text = without_trailing_blanks(record.text);
    return record;
  }

  std::optional<std::string> separator_;
  FindCut find_cut_;
  bool inside_document_ = false;  // a part of it has been given
  bool found_separator_ = false;
};

}  // namespace

std::unique_ptr<RecordReader> open_plain(TextBuffer text, const Path& file,
                                         const RecordOptions& options) {
  if (looks_like_json(text.rest())) {
    note(fmt::format("{}: read as plain text; if it is JSON, name it .jsonl", file.string()));
  }
  if (!options.separator && text.rest().find("\n<|endoftext|>\n") != nowhere) {
    note(fmt::format("{}: read as one document; to split it, give the separator '<|endoftext|>'",
                     file.string()));
  }
  return std::make_unique<PlainReader>(std::move(text), options);
}

const RecordFormat plain_format = {
    ".txt .text .md", [](const Path& file, const RecordOptions& options) {
      return open_plain(TextBuffer(file, options.checksum), file, options);
    }};

}  // namespace triax::corpus
