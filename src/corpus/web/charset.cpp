#include "corpus/web/charset.h"

#include <iconv.h>
#include <uchardet.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/unicode.h"

namespace triax::corpus {
namespace {

constexpr std::string_view western_encoding = "windows-1252";
constexpr size_t detection_sample_bytes = 16 << 10;

bool is_high_byte(char byte) { return (byte & 0x80) != 0; }

std::string repaired_utf8(std::string_view bytes) {
  return find_invalid_utf8(bytes) ? Utf8Stream().push(bytes) : std::string(bytes);
}

// Browsers read GBK and GB18030 alike, and so take GBK's euro sign, which GB18030 lacks.
void substitute_in_gb18030(const void* context, UConverterToUnicodeArgs* arguments,
                           const char* bytes, int32_t size, UConverterCallbackReason reason,
                           UErrorCode* status) {
  if (reason > UCNV_IRREGULAR || std::string_view(bytes, size) != "\x80") {
    return UCNV_TO_U_CALLBACK_SUBSTITUTE(context, arguments, bytes, size, reason, status);
  }
  *status = U_ZERO_ERROR;
  ucnv_cbToUWriteUChars(arguments, u"\u20ac", 1, 0, status);
}

// Every Big5 converter of ICU has private-use characters for some strokes and accented letters of
// HKSCS. The C library knows their places in Unicode.
icu::UnicodeString without_private_use(const icu::UnicodeString& text, UConverter* big5) {
  iconv_t hkscs = iconv_open("UTF-8", "BIG5-HKSCS");
  if (reinterpret_cast<intptr_t>(hkscs) == -1) return text;
  icu::UnicodeString mended;
  for (int32_t i = 0; i < text.length(); ++i) {
    const char16_t unit = text[i];
    char bytes[4];
    char utf8[16];
    char* from = bytes;
    char* to = utf8;
    size_t room = sizeof utf8;
    if (unit >= 0xe000 && unit <= 0xf8ff) {
      UErrorCode status = U_ZERO_ERROR;
      size_t size = ucnv_fromUChars(big5, bytes, sizeof bytes, &unit, 1, &status);
      if (size == 2) iconv(hkscs, &from, &size, &to, &room);
    }
    if (to == utf8) {
      mended += unit;
    } else {
      mended += icu::UnicodeString::fromUTF8({utf8, static_cast<int32_t>(to - utf8)});
    }
  }
  iconv_close(hkscs);
  return mended;
}

std::string convert_from(std::string_view encoding, std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(std::string(encoding).c_str(), &status));
  ensure(U_SUCCESS(status), "ICU has the web's encodings");
  if (encoding == "GB18030") {
    ucnv_setToUCallBack(converter.getAlias(), substitute_in_gb18030, nullptr, nullptr, nullptr,
                        &status);
  }
  icu::UnicodeString text(bytes.data(), static_cast<int32_t>(bytes.size()), converter.getAlias(),
                          status);
  if (encoding == "Big5-HKSCS") text = without_private_use(text, converter.getAlias());
  text.findAndReplace(u'\x1a',
                      u'\ufffd');  // some converters mark an invalid byte with this control
  if (text.endsWith(u'\ufffd')) text.truncate(text.length() - 1);  // the page was cut there
  std::string utf8;
  return text.toUTF8String(utf8);
}

// Text in other encodings forms valid sequences by chance, but far fewer than invalid ones.
bool is_mostly_utf8(std::string_view bytes, bool declared) {
  size_t valid = 0;
  size_t invalid = 0;
  while (!bytes.empty()) {
    const Character character = is_high_byte(bytes[0]) ? first_character(bytes) : Character{0, 1};
    bytes.remove_prefix(character.bytes);
    valid += character.code >= 0x80;
    const bool cut = bytes.empty() && (declared || valid > 0 || character.bytes > 1);
    invalid += character.code < 0 && !cut;
  }
  return valid >= (declared ? 1 : 3) * invalid;
}

// The stretches between tags and line ends that have bytes beyond ASCII: markup and scripts would
// make every page look English.
std::string detection_sample(std::string_view bytes) {
  constexpr size_t context = 200;
  std::string sample;
  while (sample.size() < detection_sample_bytes) {
    const size_t high = std::ranges::find_if(bytes, is_high_byte) - bytes.begin();
    if (high == bytes.size()) break;
    const size_t line = bytes.find_last_of(">\n", high) + 1;
    bytes.remove_prefix(std::max(line, high - std::min(high, context)));
    const size_t first = std::ranges::find_if(bytes, is_high_byte) - bytes.begin();
    const size_t end = std::min(bytes.find_first_of("<\n", first), bytes.size());
    sample.append(bytes.substr(0, std::min(end, detection_sample_bytes))) += ' ';
    bytes.remove_prefix(end);
  }
  return sample;
}

std::string_view detect_encoding(std::string_view bytes) {
  const std::string sample = detection_sample(bytes);
  const std::unique_ptr<uchardet, decltype(&uchardet_delete)> detector(uchardet_new(),
                                                                       uchardet_delete);
  uchardet_handle_data(detector.get(), sample.data(), sample.size());
  uchardet_data_end(detector.get());
  const std::string_view encoding = encoding_of_label(uchardet_get_charset(detector.get()));
  // The last three are hardly used on the web, and a few Spanish words pass for them.
  const bool unlikely = encoding.empty() || encoding.starts_with("UTF") ||
                        encoding == "ISO-8859-3" || encoding == "ISO-8859-4" ||
                        encoding == "ISO-8859-10";
  return unlikely ? western_encoding : encoding;
}

// Markup in UTF-16 has a zero byte in every ASCII character. Empty if the bytes do not look so.
std::string_view utf16_by_zeros(std::string_view bytes) {
  bytes = bytes.substr(0, 256);
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < bytes.size(); ++i) zeros[i % 2] += bytes[i] == '\0';
  if (std::max(zeros[0], zeros[1]) <= bytes.size() / 4 + std::min(zeros[0], zeros[1])) return {};
  return zeros[0] > zeros[1] ? "UTF-16BE" : "UTF-16LE";
}

}  // namespace

std::string to_utf8(std::string_view bytes, std::string_view declared_charset, bool is_html) {
  if (bytes.empty()) return {};
  if (bytes.starts_with("\xef\xbb\xbf")) return repaired_utf8(bytes.substr(3));
  if (bytes.starts_with("\xff\xfe")) return convert_from("UTF-16LE", bytes.substr(2));
  if (bytes.starts_with("\xfe\xff")) return convert_from("UTF-16BE", bytes.substr(2));
  if (const auto wide = utf16_by_zeros(bytes); !wide.empty()) return convert_from(wide, bytes);

  const std::string_view by_header = encoding_of_label(declared_charset);
  if (by_header.starts_with("UTF-16") && !is_html) return convert_from(by_header, bytes);
  if (!find_invalid_utf8(bytes)) {
    const bool shifts_to_kanji =
        bytes.find("\x1b$B") != std::string_view::npos && std::ranges::none_of(bytes, is_high_byte);
    return shifts_to_kanji ? convert_from("ISO-2022-JP", bytes) : std::string(bytes);
  }
  const std::string_view by_markup = is_html ? encoding_in_markup(bytes) : "";
  if (is_mostly_utf8(bytes, (by_header.empty() ? by_markup : by_header) == "UTF-8")) {
    return repaired_utf8(bytes);
  }
  for (const std::string_view encoding : {by_header, by_markup}) {
    if (!encoding.empty() && !encoding.starts_with("UTF")) return convert_from(encoding, bytes);
  }
  return convert_from(detect_encoding(bytes), bytes);
}

}  // namespace triax::corpus
