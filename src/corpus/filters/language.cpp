#include "corpus/filters/language.h"

#include <cstdio>  // CLD2's header uses FILE without including it
// clang-format off
#include <cld2/public/compact_lang_det.h>
#include <cld2/public/encodings.h>
// clang-format on

#include <algorithm>
#include <string>

#include "base/unicode.h"

namespace triax::corpus {
namespace {

constexpr size_t language_samples = 16;
constexpr size_t language_sample_bytes = 2048;

// CLD2 is defined only on "interchange" text: no controls, and no noncharacters.
bool is_interchange_valid(int32_t code) {
  if (code < 0xa0) return code >= ' ' && code < 0x7f;
  return (code < 0xfdd0 || code > 0xfdef) && (code & 0xfffe) != 0xfffe;
}

// Characters that a sample's ends cut become spaces too.
void append_language_sample(std::string_view text, std::string& sample) {
  size_t at = sample.size();
  sample += text;
  while (at < sample.size()) {
    const Character character = sample[at] >= ' ' && sample[at] <= '~'
                                    ? Character{sample[at], 1}
                                    : first_character(std::string_view(sample).substr(at));
    if (!is_interchange_valid(character.code)) std::fill_n(&sample[at], character.bytes, ' ');
    at += character.bytes;
  }
  sample += ' ';
}

std::string language_sample(std::string_view text) {
  std::string sample;
  if (text.size() <= language_samples * language_sample_bytes) {
    append_language_sample(text, sample);
    return sample;
  }
  const size_t stride = text.size() / language_samples;
  for (size_t i = 0; i < language_samples; ++i) {
    append_language_sample(text.substr(i * stride, language_sample_bytes), sample);
  }
  return sample;
}

std::string_view iso_code(CLD2::Language language) {
  const std::string_view code = CLD2::LanguageCode(language);
  if (code == "iw") return "he";
  if (code == "jw") return "jv";
  if (code == "zh-Hant") return "zh";
  // Left out: scripts without a language ("xx-Runr"), jokes ("zzp", Pig Latin) and placeholders.
  const bool real = !code.empty() && !code.starts_with("xx") && !code.starts_with("zz");
  return real ? code : unknown_language;
}

std::string_view ask_cld2(std::string_view sample, int flags) {
  const CLD2::CLDHints hints{nullptr, nullptr, CLD2::UNKNOWN_ENCODING, CLD2::UNKNOWN_LANGUAGE};
  CLD2::Language languages[3];
  int percents[3];
  double scores[3];
  int letters = 0;
  bool reliable = false;
  CLD2::ExtDetectLanguageSummary(sample.data(), static_cast<int>(sample.size()), true, &hints,
                                 flags, languages, percents, scores, nullptr, &letters, &reliable);
  // Not the summary, which prefers any second language to English, taking that for boilerplate.
  return iso_code(languages[0]);
}

}  // namespace

bool has_cld2() { return true; }

std::string_view detect_language(std::string_view utf8_text) {
  std::string padded = language_sample(utf8_text);
  const size_t size = padded.size();
  padded.append(16, '\0');  // CLD2 reads a little past the end
  const std::string_view sample(padded.data(), size);
  const std::string_view code = ask_cld2(sample, 0);
  return code != unknown_language ? code : ask_cld2(sample, CLD2::kCLDFlagBestEffort);
}

bool is_language_code(std::string_view code) {
  // CLD2 names these, but its tables have nothing on them.
  constexpr std::string_view untrained[] = {"ee", "gaa", "kri", "loz",   "lua", "luo", "new",
                                            "os", "pam", "raj", "sr-ME", "tum", "tw"};
  if (std::ranges::count(untrained, code) > 0) return false;
  for (int language = 0; language < CLD2::NUM_LANGUAGES; ++language) {
    if (iso_code(static_cast<CLD2::Language>(language)) == code) return true;
  }
  return false;
}

}  // namespace triax::corpus
