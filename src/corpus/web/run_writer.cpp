#include "corpus/web/run_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/unicode.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr std::string_view no_break_space = "\u00a0";

// The bytes of the space or control character that starts `text`, or 0.
size_t blank_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first <= ' ') return 1;
  if (first == 0xe3) return text.starts_with("\u3000") ? 3 : 0;
  return first == 0xc2 && text.starts_with(no_break_space) ? 2 : 0;
}

// Whether 16 bytes are printable ASCII, with no blank after a space. It reads one more.
bool is_plain_ascii(const char* text) {
  using Bytes = int8_t __attribute__((vector_size(16)));
  Bytes own;
  Bytes next;
  std::memcpy(&own, text, sizeof own);
  std::memcpy(&next, text + 1, sizeof next);
  const auto odd =
      std::bit_cast<std::array<uint64_t, 2>>((own < ' ') | ((own == ' ') & (next <= ' ')));
  return (odd[0] | odd[1]) == 0;
}

// The bytes of the words that start `text`, with single spaces between them.
size_t phrase_bytes(std::string_view text) {
  size_t end = 1;
  for (; end < text.size(); ++end) {
    while (end + 17 <= text.size() && is_plain_ascii(&text[end])) end += 16;
    const size_t next = end + (text[end] == ' ' && end + 1 < text.size());
    if (blank_bytes(text.substr(next)) > 0) break;
  }
  return end;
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

void RunWriter::separate(Gap gap) {
  gap_ = std::max(gap_, gap);
  if (gap < Gap::cell) return;
  spaces_ = 0;
  collapses_ = true;
}

void RunWriter::write_collapsed(std::string_view text, const Run& place) {
  while (!text.empty()) {
    if (const size_t blank = blank_bytes(text)) {
      separate(Gap::space);
      spaces_ += blank == no_break_space.size() || !collapses_ ? 1 : 0;
      collapses_ = blank != no_break_space.size();
      text.remove_prefix(blank);
      continue;
    }
    const size_t end = phrase_bytes(text);
    append(text.substr(0, end), place);
    text.remove_prefix(end);
  }
}

void RunWriter::write_preformatted(std::string_view text, const Run& place) {
  while (!text.empty()) {
    size_t end = 0;
    const auto is_no_break = [&] {
      return text[end] == '\xc2' && text.substr(end).starts_with(no_break_space);
    };
    while (end < text.size() && text[end] != '\r' && text[end] != '\0' && !is_no_break()) ++end;
    if (end > 0) append(text.substr(0, end), place);
    text.remove_prefix(end);
    if (text.starts_with('\r') && !text.starts_with("\r\n")) append("\n", place);
    if (text.starts_with(no_break_space)) append(" ", place);
    if (!text.empty()) text.remove_prefix(first_character(text).bytes);
  }
}

bool RunWriter::would_join(std::string_view next) const {
  const char last = page_.text.back();
  if (after_formula_) return is_ascii_alphanumeric(last) && is_ascii_digit(next[0]);
  if (!between_boxes_ || (!is_ascii_alphanumeric(last) && last != '%')) return false;
  const bool starts_number =
      is_ascii_digit(next[0]) || next[0] == '$' ||
      (is_ascii_digit(last) && next.size() > 1 && (next[0] == '-' || next[0] == '+'));
  return starts_number || (is_ascii_upper(next[0]) && !is_ascii_upper(last));
}

void RunWriter::append(std::string_view text, const Run& place) {
  if (gap_ == Gap::none && would_join(text)) gap_ = Gap::space;
  const auto continues = [&](const Run& last) {
    return gap_ != Gap::line && last.element == place.element && last.is_link == place.is_link;
  };
  if (page_.runs.empty() || (!continues(page_.runs.back()) && page_.runs.size() < run_limit_)) {
    Run& run = page_.runs.emplace_back(place);
    run.start = page_.text.size();
    run.gap = gap_;
    run.width = gap_ == Gap::line ? std::min<size_t>(spaces_, 255) : 0;
    if (page_.runs.size() == run_limit_) {  // it stands for the rest of the page
      run.element = 0;
      run.is_link = false;
    }
  } else {
    page_.text += text_of_gap(gap_);
  }
  if (gap_ == Gap::space && place.is_code && spaces_ > 1) page_.text.append(spaces_ - 1, ' ');
  gap_ = Gap::none;
  spaces_ = 0;
  collapses_ = between_boxes_ = after_formula_ = false;
  page_.text += text;
  Run& run = page_.runs.back();
  run.size = page_.text.size() - run.start;
  run.length += length_in_letters(text);
  run.is_code = run.is_code && place.is_code;
}

}  // namespace triax::corpus
