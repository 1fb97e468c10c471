#include "corpus/records/text_stream.h"

#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>

namespace triax::corpus {

bool looks_binary(std::string_view start) {
  constexpr size_t inspected = 1024;
  const bool bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  return bzip2 || start.starts_with("%PDF-") ||
         start.substr(0, inspected).find('\0') != std::string_view::npos;
}

bool TextStream::append_to(std::string& text) {
  std::string_view block = source_.next_block();
  if (block.empty()) {
    if (unfinished_.empty()) return false;
    throw DamageError("the UTF-16 text is cut off inside a character; fetch the file again");
  }
  if (encoding_ == Encoding::unknown) block = take_byte_order_mark(block);
  if (encoding_ == Encoding::utf8) {
    append_lines(block, text);
  } else {
    append_lines(from_utf16(block), text);
  }
  return true;
}

std::string_view TextStream::take_byte_order_mark(std::string_view block) {
  if (block.starts_with("\xff\xfe") || block.starts_with("\xfe\xff")) {
    encoding_ = block[0] == '\xff' ? Encoding::utf16_little : Encoding::utf16_big;
    return block.substr(2);
  }
  encoding_ = Encoding::utf8;
  return block.substr(block.starts_with(utf8_byte_order_mark) ? utf8_byte_order_mark.size() : 0);
}

std::string TextStream::from_utf16(std::string_view block) {
  unfinished_ += block;
  const std::string& bytes = unfinished_;
  const size_t high = encoding_ == Encoding::utf16_big ? 0 : 1;
  const auto unit_at = [&](size_t offset) -> uint32_t {
    return static_cast<uint8_t>(bytes[offset + high]) << 8 |
           static_cast<uint8_t>(bytes[offset + 1 - high]);
  };
  std::string utf8(bytes.size() / 2 * 3, '\0');
  size_t length = 0;
  size_t offset = 0;
  for (; offset + 2 <= bytes.size(); offset += 2) {
    uint32_t code = unit_at(offset);
    if (U16_IS_LEAD(code) && offset + 4 > bytes.size()) break;
    if (U16_IS_LEAD(code) && U16_IS_TRAIL(unit_at(offset + 2))) {
      offset += 2;
      code = U16_GET_SUPPLEMENTARY(code, unit_at(offset));
    }
    U8_APPEND_UNSAFE(utf8, length, code);
  }
  unfinished_.erase(0, offset);
  utf8.resize(length);
  return utf8;
}

void TextStream::append_lines(std::string_view block, std::string& text) {
  while (!block.empty()) {
    if (after_return_ && block[0] == '\n') block.remove_prefix(1);
    const size_t end = std::min(block.find('\r'), block.size());
    text += block.substr(0, end);
    after_return_ = end < block.size();
    if (after_return_) text += '\n';
    block.remove_prefix(std::min(end + 1, block.size()));
  }
}

}  // namespace triax::corpus
