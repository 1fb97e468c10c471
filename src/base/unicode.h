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

// The character that starts `text`, which is not empty.
Character first_character(std::string_view text);

// By general category (L, N) and the White_Space property.
CharacterClass class_of(int32_t code);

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

}  // namespace triax
