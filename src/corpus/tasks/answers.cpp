#include "corpus/tasks/answers.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "base/error.h"
#include "base/text_tools.h"

namespace triax::corpus {
namespace {

std::string describe_regex_error(int code) {
  std::array<char, 256> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

struct RegexMatch {
  std::string_view whole;
  std::string_view group;  // the first that is not empty, or the whole if the pattern has none
};

// Throws an InputError without a place.
std::vector<RegexMatch> find_matches(const std::string& pattern, std::string_view text) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_UCP, &status, &offset, nullptr),
      pcre2_code_free);
  if (!code) throw InputError("is not a regular expression: {}", describe_regex_error(status));
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create_from_pattern(code.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
  std::vector<RegexMatch> matches;
  for (offset = 0; offset < text.size(); offset = ends[1]) {
    status = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(&text.front()), text.size(),
                         offset, PCRE2_NOTEMPTY, data.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0)
      throw InputError("the pattern {} fails: {}", printable(pattern),
                       describe_regex_error(status));
    const auto part = [&](int64_t i) {
      return ends[2 * i] == PCRE2_UNSET ? ""
                                        : text.substr(ends[2 * i], ends[2 * i + 1] - ends[2 * i]);
    };
    RegexMatch& match = matches.emplace_back(RegexMatch{part(0), status == 1 ? part(0) : ""});
    for (int i = 1; i < status && match.group.empty(); ++i) match.group = part(i);
  }
  return matches;
}

std::string normalized(const Generation& rules, std::string text) {
  for (const std::string& pattern : rules.ignore) {
    std::string kept;
    std::string_view rest = text;
    for (const RegexMatch& match : find_matches(pattern, text)) {
      kept.append(rest.begin(), match.whole.begin());
      rest = {match.whole.end(), rest.end()};
    }
    text = kept.append(rest);
  }
  if (rules.ignore_case) {
    std::string lowered;
    text = icu::UnicodeString::fromUTF8(text).toLower(icu::Locale::getRoot()).toUTF8String(lowered);
  }
  if (rules.ignore_punctuation)
    std::erase_if(text, [](unsigned char c) { return c < 0x80 && std::ispunct(c) != 0; });
  return text;
}

}  // namespace

void check_pattern(const Config& value) {
  const std::string pattern = value.text();
  try {
    find_matches(pattern, "");
  } catch (const InputError& error) {
    value.refuse_value(error.what());
  }
}

bool is_exact_match(const Generation& rules, const AnswerPattern& pattern,
                    std::string_view generated, const std::vector<std::string>& answers) {
  if (!pattern.pattern.empty()) {
    const std::vector<RegexMatch> matches = find_matches(pattern.pattern, generated);
    if (matches.empty()) return false;
    generated = (pattern.last ? matches.back() : matches.front()).group;
  }
  const std::string given = normalized(rules, std::string(strip(generated)));
  return std::ranges::any_of(answers, [&](const std::string& answer) {
    return normalized(rules, std::string(strip(answer))) == given;
  });
}

}  // namespace triax::corpus
