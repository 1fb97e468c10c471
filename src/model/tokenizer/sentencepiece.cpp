#include "model/tokenizer/sentencepiece.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/unicode.h"

namespace triax::model {

std::string_view with_plain_spaces(std::string_view text, bool prepends_space,
                                   std::string& storage) {
  size_t mark = text.find(space_mark);
  if (mark == std::string_view::npos && !prepends_space) return text;
  storage = prepends_space ? " " : "";
  for (; mark != std::string_view::npos; mark = text.find(space_mark)) {
    storage.append(text.substr(0, mark)) += ' ';
    text.remove_prefix(mark + space_mark.size());
  }
  return storage += text;
}

std::string with_space_marks(std::string_view text) {
  std::string spelling;
  for (const char& byte : text) spelling += byte == ' ' ? space_mark : std::string_view(&byte, 1);
  return spelling;
}

std::string spell_fallback_byte(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> fallback_byte_of(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x")) return std::nullopt;
  uint8_t byte = 0;
  std::from_chars(&spelling[3], &spelling[5], byte, 16);
  return spelling == spell_fallback_byte(byte) ? std::optional(byte) : std::nullopt;
}

MergeBoundaries::MergeBoundaries(const TokenizerSpec& spec) : is_boundary_(size_t{1} << 16) {
  for (size_t pair = 0; pair < is_boundary_.size(); ++pair) {
    is_boundary_[pair] = is_continuation_byte(static_cast<char>(pair)) ? 0 : 1;
  }
  for (const Merge& merge : spec.merges) {
    const std::string_view left = spec.vocabulary.spelling(merge.left);
    const std::string_view right = spec.vocabulary.spelling(merge.right);
    const uint8_t last = left.ends_with(space_mark) ? ' ' : left.back();
    const uint8_t first = right.starts_with(space_mark) ? ' ' : right.front();
    if (first != ' ' || !spec.sentencepiece->splits_before_spaces)
      is_boundary_[last << 8 | first] = 0;
  }
}

Pieces MergeBoundaries::split(std::string_view text, std::vector<uint32_t>& ends) const {
  if (text.empty()) return {};
  constexpr size_t run = 1 << 16;  // so that `ends` grows with the pieces, not the bytes
  size_t count = 0;
  for (size_t first = 1; first <= text.size(); first += run) {
    const size_t last = std::min(text.size(), first + run);
    ends.resize(std::max(ends.size(), count + last - first + 1));
    for (size_t at = first; at < last; ++at) {
      ends[count] = at;
      count += lies_between(text[at - 1], text[at]) ? 1 : 0;
    }
  }
  ends[count] = text.size();
  return {text, std::span(ends).first(count + 1)};
}

}  // namespace triax::model
