#include "base/text_decoder.h"

#include <unicode/utf16.h>
#include <unicode/utf8.h>

namespace triax {

std::string_view TextDecoder::decode(std::string_view block) {
  if (encoding_ == Encoding::unknown) {
    encoding_ = Encoding::utf8;
    if (block.starts_with("\xff\xfe")) encoding_ = Encoding::utf16_little;
    if (block.starts_with("\xfe\xff")) encoding_ = Encoding::utf16_big;
    if (block.starts_with(utf8_byte_order_mark)) return block.substr(utf8_byte_order_mark.size());
    if (encoding_ != Encoding::utf8) block.remove_prefix(2);
  }
  return encoding_ == Encoding::utf8 ? block : from_utf16(block);
}

// ICU's converters would replace a lone surrogate, or stop at it.
std::string_view TextDecoder::from_utf16(std::string_view block) {
  const std::string& bytes = unfinished_ += block;
  const size_t high = encoding_ == Encoding::utf16_big ? 0 : 1;
  const auto unit_at = [&](size_t offset) -> uint32_t {
    return static_cast<uint8_t>(bytes[offset + high]) << 8 |
           static_cast<uint8_t>(bytes[offset + 1 - high]);
  };
  decoded_.resize(bytes.size() / 2 * 3);
  size_t length = 0;
  size_t offset = 0;
  for (; offset + 2 <= bytes.size(); offset += 2) {
    uint32_t code = unit_at(offset);
    if (U16_IS_LEAD(code) && offset + 4 > bytes.size()) break;
    if (U16_IS_LEAD(code) && U16_IS_TRAIL(unit_at(offset + 2))) {
      offset += 2;
      code = U16_GET_SUPPLEMENTARY(code, unit_at(offset));
    }
    met_lone_surrogate_ |= U_IS_SURROGATE(code);
    U8_APPEND_UNSAFE(decoded_, length, code);
  }
  unfinished_.erase(0, offset);
  return {decoded_.data(), length};
}

}  // namespace triax
