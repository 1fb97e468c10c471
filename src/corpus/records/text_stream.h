// A text file as a stream in one form: decompressed, UTF-16 turned into UTF-8, without a byte-order
// mark, and with "\n" for every line end. Invalid characters come out as invalid UTF-8, for the
// reader to report in their place.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "corpus/records/byte_source.h"

namespace triax::corpus {

constexpr std::string_view utf8_byte_order_mark = "\xef\xbb\xbf";

// Judges by the start of a stream.
bool looks_binary(std::string_view start);

class TextStream {
 public:
  explicit TextStream(const Path& path) : source_(path) {}

  // Appends the next block; false at the end. Throws what ByteSource throws.
  bool append_to(std::string& text);

  int64_t stored_bytes_read() const { return source_.stored_bytes_read(); }

 private:
  enum class Encoding : uint8_t { unknown, utf8, utf16_little, utf16_big };

  std::string_view take_byte_order_mark(std::string_view block);
  std::string from_utf16(std::string_view block);
  void append_lines(std::string_view block, std::string& text);

  ByteSource source_;
  Encoding encoding_ = Encoding::unknown;
  std::string unfinished_;     // the start of a UTF-16 character
  bool after_return_ = false;  // the last byte was "\r"
};

}  // namespace triax::corpus
