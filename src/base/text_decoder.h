// Turns a file's bytes into UTF-8 without a byte-order mark. Only a mark makes them UTF-16.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace triax {

constexpr std::string_view utf8_byte_order_mark = "\xef\xbb\xbf";

class TextDecoder {
 public:
  // Takes the next block. The result may point into it, and is valid until the next call.
  // A lone surrogate comes out as invalid UTF-8, so that the caller can report its line.
  std::string_view decode(std::string_view block);

  bool is_inside_character() const { return !unfinished_.empty(); }
  bool met_lone_surrogate() const { return met_lone_surrogate_; }

 private:
  enum class Encoding : uint8_t { unknown, utf8, utf16_little, utf16_big };

  std::string_view from_utf16(std::string_view block);

  Encoding encoding_ = Encoding::unknown;
  std::string unfinished_;  // the start of a UTF-16 character
  std::string decoded_;
  bool met_lone_surrogate_ = false;
};

}  // namespace triax
