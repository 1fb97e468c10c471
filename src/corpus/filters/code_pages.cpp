// Undoes the reading of UTF-8 in a code page other than Windows-1252, which turns "é" into "√©" or
// "да" into "РґР°". Sound text can pass for that by chance, so the repair must also make it less
// odd.
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/filters/repair.h"

namespace triax::corpus {
namespace {

// Of two that fit equally well, the earlier is taken. What fits the first is mojibake.cpp's.
constexpr std::array code_page_names = {
    "windows-1252", "windows-1251", "macintosh",    "windows-1250",  "ibm-437",      "ibm-850",
    "ibm-866",      "ibm-852",      "windows-1253", "windows-1254",  "windows-1255", "windows-1256",
    "windows-1257", "windows-1258", "windows-874",  "ISO-8859-2",    "ISO-8859-15",  "KOI8-R",
    "ibm-775",      "ibm-857",      "ibm-737",      "x-mac-cyrillic"};

size_t page_named(std::string_view name) {
  return std::ranges::find(code_page_names, name) - code_page_names.begin();
}

// What a character is in each code page.
struct PageBytes {
  std::array<uint8_t, code_page_names.size()> bytes{};  // 0 where it is not in the upper half
  uint32_t starts_in = 0;                               // a bit for each page
  uint32_t continues_in = 0;
};

class CodePages {
 public:
  CodePages() {
    for (size_t page = 0; page < code_page_names.size(); ++page) add(page);
    for (uint8_t control = 0x80; control < 0xa0; ++control) add(0, control, control);  // Latin-1
    // Where Microsoft's DOS pages differ from IBM's, which ICU has.
    add(page_named("ibm-437"), 0xe6, u'\u00b5');
    add(page_named("ibm-852"), 0xaa, u'\u00ac');
  }

  const PageBytes& operator[](int32_t code) const {
    return characters_[code >= 0 && code < std::ssize(places_) ? places_[code] : 0];
  }

 private:
  void add(size_t page) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::LocalUConverterPointer converter(ucnv_open(code_page_names[page], &status));
    if (U_FAILURE(status)) {
      throw Error("ICU lacks the code page {}: {}", code_page_names[page], u_errorName(status));
    }
    for (int byte = 0x80; byte <= 0xf4; ++byte) {
      const auto source = static_cast<char>(byte);
      std::array<char16_t, 2> code{};
      ucnv_toUChars(converter.getAlias(), code.data(), code.size(), &source, 1, &status);
      if (code[0] >= 0x80 && code[0] != 0xfffd) add(page, byte, code[0]);
      if (byte == 0xa0 && code[0] == 0xa0) add(page, byte, ' ');  // as often stands for it
    }
  }

  void add(size_t page, uint8_t byte, char16_t code) {
    if (places_[code] == 0) {
      places_[code] = characters_.size();
      characters_.emplace_back();
    }
    PageBytes& character = characters_[places_[code]];
    character.bytes[page] = byte;
    (byte < 0xc0 ? character.continues_in : character.starts_in) |= 1U << page;
  }

  std::vector<uint16_t> places_ = std::vector<uint16_t>(0x10000);
  std::vector<PageBytes> characters_ = std::vector<PageBytes>(1);
};

const CodePages& code_pages() {
  static const CodePages pages;
  return pages;
}

int32_t take_character(std::string_view& text) {
  if (text.empty()) return '\n';
  const Character character = first_character(text);
  text.remove_prefix(character.bytes);
  return character.code;
}

// A bit for each page in which the text's first two characters start a UTF-8 sequence.
uint32_t pages_that_fit_start(std::string_view text) {
  const uint32_t pages = code_pages()[take_character(text)].starts_in;
  return pages == 0 ? 0 : pages & code_pages()[take_character(text)].continues_in;
}

bool has_sequence_start(std::string_view text) {
  while (!(text = without_leading_ascii(text)).empty()) {
    if (pages_that_fit_start(text) != 0) return true;
    take_character(text);
  }
  return false;
}

bool is_in(std::u32string_view set, int32_t code) {
  return set.find(static_cast<char32_t>(code)) != std::u32string_view::npos;
}

bool is_box_drawing(int32_t code) { return code >= 0x2500 && code <= 0x25a0; }
bool is_math_sign(int32_t code) { return u_charType(code) == U_MATH_SYMBOL || is_in(U"πµΩ", code); }

// A symbol, or a mark that is rare beside letters.
bool is_sign(int32_t code) {
  constexpr uint32_t categories = U_GC_S_MASK | U_GC_NO_MASK | U_GC_CC_MASK;
  return code >= 0x80 && ((U_GET_GC_MASK(code) & categories) != 0 || is_in(U"†‡‰§¶•‚„¡¿‹›π", code));
}

bool is_letter_or_mark(int32_t code) {
  return (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK)) != 0 && !is_sign(code);
}

int oddity_of_letters(int32_t a, int32_t b) {
  if (u_islower(a) && u_isupper(b)) return a < 0x80 ? 2 : 1;
  const int32_t first = u_getIntPropertyValue(a, UCHAR_SCRIPT);
  const int32_t second = u_getIntPropertyValue(b, UCHAR_SCRIPT);
  const bool is_east_asian = std::max(a, b) >= 0x2e80;  // whose scripts mix with any
  return first != second && std::min(first, second) > USCRIPT_INHERITED && !is_east_asian ? 1 : 0;
}

// How strange it is in sound text that `b` follows `a`.
int oddity_of_pair(int32_t a, int32_t b) {
  if (a < 0x80 && b < 0x80) return 0;
  if (is_letter_or_mark(a) && is_letter_or_mark(b)) return oddity_of_letters(a, b);
  if (is_letter_or_mark(a) && is_sign(b)) return is_in(U"™®©°¹²³›†•π", b) ? 0 : 1;
  if (is_sign(a) && is_letter_or_mark(b)) return is_in(U"‚„¡¿‹°•§π", a) ? 0 : 1;
  if (!is_sign(a) || !is_sign(b) || a == b || (is_box_drawing(a) && is_box_drawing(b))) return 0;
  const bool is_amount = is_math_sign(b) || u_charType(b) == U_CURRENCY_SYMBOL;
  return (is_math_sign(a) && is_amount) || a > 0xffff || b > 0xffff ? 0 : 2;
}

int64_t oddity_of(std::string_view text) {
  int64_t oddity = 0;
  for (int32_t last = '\n'; !text.empty();) {
    const int32_t code = take_character(text);
    oddity += oddity_of_pair(last, code);
    last = code;
  }
  return oddity;
}

struct Rereading {
  std::string text;
  int64_t evidence = 0;  // from the sequences themselves
};

// Nothing unless all that is outside ASCII spells assigned characters in UTF-8.
std::optional<Rereading> reread(std::string_view text, size_t page) {
  Rereading result;
  bool follows_sequence = false;
  while (true) {
    const std::string_view ascii = text.substr(0, text.size() - without_leading_ascii(text).size());
    result.text += ascii;
    text.remove_prefix(ascii.size());
    if (text.empty()) return result;

    std::string bytes;
    bool has_mark = false;  // which neither a word nor a drawing has
    do {
      const int32_t code = take_character(text);
      bytes += static_cast<char>(code_pages()[code].bytes[page]);
      has_mark = has_mark || (code != ' ' && !is_letter_or_mark(code) && !is_box_drawing(code));
    } while (std::ssize(bytes) < std::countl_one(static_cast<uint8_t>(bytes[0])));
    const int32_t code = first_character(bytes).code;
    if (code < 0x80 || (U_GET_GC_MASK(code) & (U_GC_CN_MASK | U_GC_CO_MASK)) != 0) {
      return std::nullopt;
    }
    result.text += bytes;
    if (is_in(U"–—‘’“”„•…€™", code) || (code >= 0x1f300 && code < 0x1fb00)) result.evidence += 2;
    if (follows_sequence && ascii.empty() && has_mark) ++result.evidence;
    follows_sequence = true;
  }
}

std::optional<std::string> best_rereading(std::string_view text, int64_t least_evidence) {
  const uint32_t pages = pages_that_fit_start(without_leading_ascii(text));
  std::optional<std::string> best;
  std::optional<int64_t> oddity;
  for (size_t page = 0; pages >> page != 0; ++page) {
    if ((pages >> page & 1) == 0) continue;
    std::optional<Rereading> reading = reread(text, page);
    if (!reading) continue;
    if (page == 0) return std::nullopt;
    if (!oddity) oddity = oddity_of(text);
    const int64_t evidence = reading->evidence + *oddity - oddity_of(reading->text);
    if (evidence < least_evidence) continue;
    least_evidence = evidence + 1;
    best = std::move(reading->text);
  }
  return best;
}

// Tries `text` whole, and else its pieces between the first of `separators`, and so on. A word
// among sound ones needs more evidence than a line.
void append_reread(std::string_view text, std::string_view separators, std::string& result) {
  if (const auto whole = best_rereading(text, separators.empty() ? 3 : 2)) {
    result += *whole;
  } else if (separators.empty() || !has_sequence_start(text)) {
    result += text;
  } else {
    for (size_t end = 0; (end = text.find(separators[0])) != std::string_view::npos;) {
      append_reread(text.substr(0, end), separators.substr(1), result);
      result += separators[0];
      text.remove_prefix(end + 1);
    }
    append_reread(text, separators.substr(1), result);
  }
}

}  // namespace

bool undo_other_code_pages(std::string& text) {
  if (!has_sequence_start(text)) return false;
  std::string result;
  result.reserve(text.size());
  append_reread(text, "\n ", result);
  if (result == text) return false;
  text = std::move(result);
  return true;
}

}  // namespace triax::corpus
