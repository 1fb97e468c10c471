// UTF-8: decoding, checking, repairing and normalising it, and the classes of its characters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace triax {

enum class CharacterClass : uint8_t { other, letter, number, whitespace };

struct Character {
  int32_t code = 0;  // negative if the bytes are not UTF-8
  int32_t bytes = 0;
};

constexpr bool is_continuation_byte(char byte) { return (byte & 0xc0) == 0x80; }

// The character that starts or ends `text`, which is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

// By general category (L, N) and the White_Space property.
CharacterClass class_of(int32_t code);

std::string_view without_leading_ascii(std::string_view text);

// The offset of the first byte that is not part of a valid character.
std::optional<size_t> find_invalid_utf8(std::string_view text);

// With U+FFFD for each invalid byte.
std::string to_valid_utf8(std::string_view bytes);

// Normalisation form C of valid UTF-8: `text` itself, or a view of `storage`. As in Hugging Face's
// tokenizers before 1.0, characters newer than Unicode 9 are left alone.
std::string_view to_nfc(std::string_view text, std::string& storage);

// Whether NFC neither replaces the character, nor moves it, nor joins it to the one before.
bool is_stable_under_nfc(int32_t code);

// Turns bytes that arrive in pieces, such as sampled tokens, into valid UTF-8.
class Utf8Stream {
 public:
  // The text that `bytes` complete. An unfinished character is held back; invalid bytes become
  // U+FFFD.
  std::string push(std::string_view bytes);

  // U+FFFD if a character is still unfinished, or else nothing.
  std::string finish();

 private:
  std::string held_;
};

constexpr std::string_view utf8_byte_order_mark = "\xef\xbb\xbf";

// Turns a file's bytes into UTF-8 without a byte-order mark. Only a mark makes them UTF-16.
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
