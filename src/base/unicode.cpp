#include "base/unicode.h"

#include <simdjson.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace triax {
namespace {

constexpr std::string_view replacement_character = "\xef\xbf\xbd";

void check_icu(UErrorCode status) {
  if (U_FAILURE(status)) throw Error("cannot normalise text: {}", u_errorName(status));
}

const icu::Normalizer2& current_nfc() {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFCInstance(status);
  check_icu(status);
  return *normalizer;
}

const icu::UnicodeSet& unicode_9() {
  static const icu::UnicodeSet characters = [] {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet set(u"[:age=9.0:]", status);
    check_icu(status);
    set.freeze();
    return set;
  }();
  return characters;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const auto length = static_cast<int32_t>(std::min<size_t>(text.size(), U8_MAX_LENGTH));
  Character character;
  U8_NEXT(bytes, character.bytes, length, character.code);  // NOLINT(bugprone-inc-dec-*)
  return character;
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) --start;
  return first_character(text.substr(start));
}

CharacterClass class_of(int32_t code) {
  const uint32_t category = U_GET_GC_MASK(code);
  if ((category & U_GC_L_MASK) != 0) return CharacterClass::letter;
  if ((category & U_GC_N_MASK) != 0) return CharacterClass::number;
  const bool may_be_space = (category & (U_GC_Z_MASK | U_GC_CC_MASK)) != 0;
  return may_be_space && u_isUWhiteSpace(code) ? CharacterClass::whitespace : CharacterClass::other;
}

std::string_view without_leading_ascii(std::string_view text) {
  constexpr size_t word = sizeof(uint64_t);
  const auto is_ascii = [](const char* start) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, start, word);
    return (bytes & 0x8080808080808080) == 0;
  };
  const bool ends_in_ascii = text.size() >= word && is_ascii(&text[text.size() - word]);
  while (text.size() >= word && is_ascii(text.data())) text.remove_prefix(word);
  if (ends_in_ascii && text.size() < word) return text.substr(text.size());
  while (!text.empty() && (text[0] & 0x80) == 0) text.remove_prefix(1);
  return text;
}

std::optional<size_t> find_invalid_utf8(std::string_view text) {
  constexpr size_t short_text = 128;  // whose check is over before simdjson's has begun
  if (text.size() < short_text && without_leading_ascii(text).empty()) return std::nullopt;
  if (simdjson::validate_utf8(text)) return std::nullopt;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    if (character.code < 0) return offset;
    offset += character.bytes;
  }
  return std::nullopt;
}

std::string to_valid_utf8(std::string_view bytes) {
  if (simdjson::validate_utf8(bytes)) return std::string(bytes);
  Utf8Stream stream;
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

std::string_view to_nfc(std::string_view text, std::string& storage) {
  if (without_leading_ascii(text).empty()) return text;
  const icu::StringPiece source(text.data(), static_cast<int32_t>(text.size()));
  UErrorCode status = U_ZERO_ERROR;
  if (current_nfc().isNormalizedUTF8(source, status)) return text;
  storage.clear();
  icu::StringByteSink<std::string> sink(&storage);
  icu::FilteredNormalizer2(current_nfc(), unicode_9())
      .normalizeUTF8(0, source, sink, nullptr, status);
  check_icu(status);
  return storage;
}

bool is_stable_under_nfc(int32_t code) {
  return u_getCombiningClass(code) == 0 &&
         u_getIntPropertyValue(code, UCHAR_NFC_QUICK_CHECK) == UNORM_YES;
}

std::string Utf8Stream::push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    const bool unfinished =
        character.code < 0 && character.bytes == rest.size() && U8_IS_LEAD(rest[0]);
    if (unfinished) break;
    text += character.code < 0 ? replacement_character : rest.substr(0, character.bytes);
    rest.remove_prefix(character.bytes);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  const bool unfinished = !held_.empty();
  held_.clear();
  return std::string(unfinished ? replacement_character : "");
}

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
