// Undoes the reading of UTF-8 as Latin-1 or Windows-1252, which turns "é" into "Ã©".
#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/filters/repair.h"

namespace triax::corpus {
namespace {

constexpr std::u32string_view windows_1252_from_0x80 =
    U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

// What may follow an accented letter in correct text.
constexpr std::u32string_view tail_letters = U"ŠŽšž";
constexpr std::u32string_view tail_joiners = U"\u00a0\u00ad’´–—…·";  // a letter may come next
constexpr std::u32string_view tail_closers = U"‘“”«»‹›™®©°¹²³•†‡";

enum class Verdict : uint8_t {
  plausible,  // in correct text
  unlikely,   // in correct text, unless other accented letters are near
  garbled,
};

struct Sequence {
  size_t begin = 0;
  size_t end = 0;
  char32_t lead = 0;
  std::u32string tail;
  int32_t code = 0;     // that it spells
  bool spaced = false;  // a space stands for the byte 0xa0, the no-break space
  Verdict verdict = Verdict::plausible;
};

bool is_among(std::u32string_view set, char32_t code) {
  return set.find(code) != std::u32string_view::npos;
}

int32_t code_at(std::string_view text, size_t at) {
  return at < text.size() ? first_character(text.substr(at)).code : '\n';
}

int32_t code_before(std::string_view text, size_t at) {
  if (at == 0) return '\n';
  --at;
  while (at > 0 && is_continuation_byte(text[at])) --at;
  return code_at(text, at);
}

// 0 if the character does not stand for a continuation byte.
uint8_t continuation_byte_of(int32_t code) {
  if (code < 0x100) return code >= 0x80 && code < 0xc0 ? code : 0;
  const size_t index = windows_1252_from_0x80.find(code);
  return index == std::u32string_view::npos ? 0 : 0x80 + index;
}

std::optional<Sequence> sequence_at(std::string_view text, size_t at) {
  if (text[at] != '\xc3') return std::nullopt;
  const int32_t lead = code_at(text, at);
  if (lead < 0xc2 || lead > 0xf4) return std::nullopt;
  Sequence sequence{.begin = at, .end = at + 2, .lead = static_cast<char32_t>(lead)};
  char bytes[4] = {static_cast<char>(lead)};
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (size_t i = 1; i < length; ++i) {
    if (sequence.end >= text.size()) return std::nullopt;
    const Character next = first_character(text.substr(sequence.end));
    const bool space = next.code == ' ' && !sequence.spaced;
    bytes[i] = static_cast<char>(space ? 0xa0 : continuation_byte_of(next.code));
    if (bytes[i] == 0) return std::nullopt;
    sequence.spaced |= space;
    sequence.tail += static_cast<char32_t>(next.code);
    sequence.end += next.bytes;
  }
  sequence.code = first_character({bytes, length}).code;
  if (sequence.code < 0) return std::nullopt;
  return sequence;
}

bool has_letters_for_tail(const Sequence& sequence) {
  return std::ranges::all_of(sequence.tail,
                             [](char32_t code) { return is_among(tail_letters, code); });
}

// Whether "Ã" and a space before `rest` read as the "à" of French or Portuguese, and not as a
// letter that is being talked about.
bool reads_as_preposition(std::string_view rest) {
  constexpr std::string_view next_words[] = {
      " ",   "la ", "l'",     "un ",    "une ",   "ce ",  "cette ",  "ses ", "son ",
      "sa ", "tou", "votre ", "partir", "propos", "des ", "s vezes", "quel", "noite"};
  const int32_t next = code_at(rest, 0);
  return u_isupper(next) || u_isdigit(next) ||
         std::ranges::any_of(next_words, [&](auto word) { return rest.starts_with(word); });
}

// "Â" and "Ã" lead most garbled text. In correct text they end a few words in capitals ("IRMÃ"),
// and "Â" is a word in Welsh.
Verdict judge_latin_1(const Sequence& sequence, int32_t before, std::string_view rest) {
  const int32_t after = code_at(rest, 0);
  if (u_islower(before)) return Verdict::garbled;
  const char32_t tail = sequence.tail[0];
  const bool ends_word =
      is_among(U" \u00a0…–—", tail) || (is_among(U"‘’“”»", tail) && !u_isalpha(after));
  if (!ends_word) return Verdict::garbled;
  if (u_isupper(before)) return Verdict::plausible;
  if (!sequence.spaced) {
    const bool quoted = is_among(U"«“‘„", before);
    return quoted ? Verdict::unlikely : Verdict::garbled;
  }
  if (sequence.lead == U'Ã')
    return reads_as_preposition(rest) ? Verdict::unlikely : Verdict::plausible;
  if (is_among(U".,;:!?)", before) || u_isdigit(before)) return Verdict::garbled;
  return u_isalpha(after) ? Verdict::plausible : Verdict::unlikely;
}

// A unit or a word's end before a sign, as in "5 Å±1" or "CAFÉ£3". Read as mojibake, it would give
// a Latin letter that is no word alone, or end a Latin word in a foreign letter.
bool is_letter_before_sign(const Sequence& sequence, int32_t before, int32_t after) {
  if (sequence.tail.size() > 1 || u_isalpha(after) || sequence.tail[0] < 0xa0) return false;
  if (u_isalpha(before)) return before < 0x80 && sequence.code >= 0x250;
  return sequence.code < 0x2b0;
}

Verdict judge_sequence(const Sequence& sequence, std::string_view text) {
  const int32_t before = code_before(text, sequence.begin);
  const int32_t after = code_at(text, sequence.end);
  if (sequence.lead <= U'Ã') return judge_latin_1(sequence, before, text.substr(sequence.end));
  if (sequence.lead == U'â' && sequence.tail[0] == U'€') return Verdict::garbled;
  if (sequence.spaced || sequence.lead == U'×') return Verdict::plausible;
  // No word has a capital after a small letter. "ß" has a capital's place in the table.
  if (sequence.lead < U'ß' && u_islower(before)) return Verdict::garbled;
  if (is_letter_before_sign(sequence, before, after)) return Verdict::plausible;
  bool closed = false;
  for (const char32_t code : sequence.tail) {
    if (is_among(tail_closers, code)) {
      closed = true;
    } else if (is_among(tail_joiners, code)) {
      closed = false;
    } else if (!is_among(tail_letters, code)) {
      // A lone symbol may be a measure, as in "Ø½".
      const bool measure = sequence.lead == U'Ø' && is_among(U"¼½¾±", code);
      return measure ? Verdict::plausible : Verdict::garbled;
    }
  }
  // A word that is one small accented letter and two marks is rare; a sign such as "⅓" is not.
  if (sequence.lead == U'â' && !u_isalpha(before)) return Verdict::garbled;
  return closed && u_isalpha(after) ? Verdict::unlikely : Verdict::plausible;
}

// Calls `visit` with each sequence. True if every character outside ASCII is part of one.
template <typename Visit>
bool visit_sequences(std::string_view text, Visit visit) {
  bool covered = true;
  size_t previous_end = std::string_view::npos;
  for (size_t at = 0; at < text.size();) {
    std::optional<Sequence> sequence = sequence_at(text, at);
    if (!sequence) {
      covered &= (text[at++] & 0x80) == 0;
      continue;
    }
    sequence->verdict = judge_sequence(*sequence, text);
    // Correct text never has two in a row, except Czech: "PROHLÍŽÍŠ".
    if (at == previous_end && !sequence->spaced && !has_letters_for_tail(*sequence)) {
      sequence->verdict = Verdict::garbled;
    }
    at = sequence->end;
    previous_end = sequence->spaced ? std::string_view::npos : at;
    visit(*sequence);
  }
  return covered;
}

// Sequences of one family tend to come together: those of a script, or else of a first byte.
int32_t family_of(const Sequence& sequence) {
  UErrorCode status = U_ZERO_ERROR;
  const UScriptCode script = uscript_getScript(sequence.code, &status);
  if (script == USCRIPT_HIRAGANA || script == USCRIPT_KATAKANA) return USCRIPT_HAN;
  const bool shared = script <= USCRIPT_INHERITED || script == USCRIPT_LATIN;
  return shared ? -static_cast<int32_t>(sequence.lead) : script;
}

// What a text, or a line, says about the sequences in it.
class Evidence {
 public:
  explicit Evidence(std::string_view text) {
    covered_ = visit_sequences(text, [&](const Sequence& sequence) {
      if (sequence.verdict == Verdict::garbled) families_.insert(family_of(sequence));
    });
  }

  bool is_all_garbled() const { return covered_ && !families_.empty(); }

  bool condemns(const Sequence& sequence) const {
    if (sequence.verdict == Verdict::garbled) return true;
    if (sequence.verdict == Verdict::unlikely && covered_) return true;
    if (!sequence.spaced && is_all_garbled()) return true;
    return families_.contains(family_of(sequence));
  }

 private:
  bool covered_ = false;
  std::set<int32_t> families_;
};

// "à" mostly ends a word, and then the space after it has often been merged with its own.
bool lost_a_space(const Sequence& sequence, std::string_view rest) {
  if (!sequence.spaced || sequence.code != U'à' || rest.empty()) return false;
  if (std::string_view(" \r\n.,;:!?)-").find(rest[0]) != std::string_view::npos) return false;
  // Portuguese "às", "àquele" and "àquilo".
  return !rest.starts_with("s ") && !rest.starts_with("quele") && !rest.starts_with("quela") &&
         !rest.starts_with("quilo");
}

void append_ungarbled(std::string_view text, const Evidence& evidence, std::string& result) {
  size_t copied = 0;
  visit_sequences(text, [&](const Sequence& sequence) {
    if (!evidence.condemns(sequence)) return;
    result += text.substr(copied, sequence.begin - copied);
    append_character(sequence.code, result);
    if (lost_a_space(sequence, text.substr(sequence.end))) result += ' ';
    copied = sequence.end;
  });
  result += text.substr(copied);
}

bool has_suspect_sequence(std::string_view text) {
  for (size_t at = text.find('\xc3'); at < text.size() - 2; at = text.find('\xc3', at + 2)) {
    if (text[at + 2] != ' ' && (text[at + 2] & 0x80) == 0) continue;
    const std::optional<Sequence> sequence = sequence_at(text, at);
    if (!sequence) continue;
    if (judge_sequence(*sequence, text) != Verdict::plausible) return true;
    if (sequence->end < text.size() && sequence_at(text, sequence->end)) return true;
  }
  return false;
}

}  // namespace

int32_t windows_1252_character(uint8_t byte) {
  return byte >= 0x80 && byte < 0xa0 ? static_cast<int32_t>(windows_1252_from_0x80[byte - 0x80])
                                     : byte;
}

bool undo_mojibake(std::string& text) {
  if (text.size() < 3 || !has_suspect_sequence(text)) return false;
  std::string result;
  result.reserve(text.size());
  if (const Evidence whole(text); whole.is_all_garbled()) {
    append_ungarbled(text, whole, result);
  } else {
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      append_ungarbled(line, Evidence(line), result);
      rest.remove_prefix(line.size());
    }
  }
  if (result == text) return false;
  text = std::move(result);
  return true;
}

}  // namespace triax::corpus
