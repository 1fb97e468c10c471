#include "corpus/web/run_writer.h"

#include "base/unicode.h"
#include "corpus/web/entities.h"

namespace triax::corpus {
namespace {

// The bytes of the space or control character that starts `text`, or 0.
size_t blank_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first <= ' ') return 1;
  if (first == 0xe3) return text.starts_with("\u3000") ? 3 : 0;
  return first == 0xc2 && text.starts_with("\u00a0") ? 2 : 0;
}

// A character from U+3000 to U+DFFF (Chinese, Japanese, Korean) says as much as three letters.
uint32_t length_in_letters(std::string_view text) {
  uint32_t length = 0;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    length += !is_continuation_byte(c) + 2 * (byte >= 0xe3 && byte <= 0xed);
  }
  return length;
}

}  // namespace

std::string_view text_of_gap(Gap gap) {
  constexpr std::string_view texts[] = {"", " ", " | ", "\n"};
  return texts[static_cast<size_t>(gap)];
}

void RunWriter::write(std::string_view html_text, const Run& place) {
  const std::string_view text = decode_entities(html_text, decoded_);
  if (place.is_preformatted) {
    write_preformatted(text, place);
  } else {
    write_collapsed(text, place);
  }
}

void RunWriter::write_collapsed(std::string_view text, const Run& place) {
  while (!text.empty()) {
    if (const size_t blank = blank_bytes(text)) {
      separate(Gap::space);
      text.remove_prefix(blank);
      continue;
    }
    // Words with single spaces between them are copied together.
    size_t end = 1;
    for (; end < text.size(); ++end) {
      const size_t next = end + (text[end] == ' ' && end + 1 < text.size());
      if (blank_bytes(text.substr(next)) > 0) break;
    }
    append(text.substr(0, end), place);
    text.remove_prefix(end);
  }
}

void RunWriter::write_preformatted(std::string_view text, const Run& place) {
  while (!text.empty()) {
    size_t end = 0;
    while (end < text.size() && text[end] != '\r' && text[end] != '\0') ++end;
    if (end > 0) append(text.substr(0, end), place);
    text.remove_prefix(end);
    if (text.starts_with('\r') && !text.starts_with("\r\n")) append("\n", place);
    if (!text.empty()) text.remove_prefix(1);
  }
}

void RunWriter::append(std::string_view text, const Run& place) {
  const auto continues = [&](const Run& last) {
    return gap_ != Gap::line && last.element == place.element && last.is_link == place.is_link;
  };
  if (page_.runs.empty() || (!continues(page_.runs.back()) && page_.runs.size() < run_limit_)) {
    Run& run = page_.runs.emplace_back(place);
    run.start = page_.text.size();
    run.gap = gap_;
    if (page_.runs.size() == run_limit_) {  // it stands for the rest of the page
      run.element = 0;
      run.is_link = false;
    }
  } else {
    page_.text += text_of_gap(gap_);
  }
  gap_ = Gap::none;
  page_.text += text;
  Run& run = page_.runs.back();
  run.size = page_.text.size() - run.start;
  run.length += length_in_letters(text);
}

}  // namespace triax::corpus
