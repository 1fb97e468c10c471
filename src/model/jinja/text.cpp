#include "model/jinja/text.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text_tools.h"
#include "base/unicode.h"

namespace triax::model::jinja {
namespace {

constexpr int64_t most_steps = int64_t{1} << 28;
thread_local int64_t steps_left = INT64_MAX;

}  // namespace

Text to_text(std::string_view utf8, int origin) {
  Text text;
  text.reserve(utf8.size());
  while (!utf8.empty()) {
    const Character letter = first_character(utf8);
    text += static_cast<char32_t>(origin << code_bits | (letter.code < 0 ? 0xfffd : letter.code));
    utf8.remove_prefix(letter.bytes);
  }
  return text;
}

std::string to_utf8(TextView text) {
  std::string bytes;
  bytes.reserve(text.size());
  for (const char32_t letter : text) append_character(static_cast<int32_t>(code_of(letter)), bytes);
  return bytes;
}

bool is_space(char32_t letter) {
  const auto code = static_cast<int32_t>(code_of(letter));
  return (code >= 0x1c && code <= 0x1f) || class_of(code) == CharacterClass::whitespace;
}

StepLimit::StepLimit() { steps_left = most_steps; }
StepLimit::~StepLimit() { steps_left = INT64_MAX; }

void StepLimit::spend(size_t steps) {
  steps_left -= static_cast<int64_t>(std::min<size_t>(steps, most_steps));
  if (steps_left > 0) return;
  throw InputError("it takes more than {} steps, which is the limit", format_count(most_steps));
}

void append(Text& text, TextView more) {
  StepLimit::spend(more.size() + 1);
  if (text.size() + more.size() > longest_text) {
    throw InputError("it makes a text of more than {} characters, which is the limit",
                     format_count(longest_text));
  }
  text += more;
}

size_t find_text(TextView text, TextView part, size_t from) {
  for (size_t at = from; at + part.size() <= text.size(); ++at) {
    const auto same = std::ranges::mismatch(part, text.substr(at), MarkedTraits::eq).in1;
    StepLimit::spend(same - part.begin() + 1);
    if (same == part.end()) return at;
  }
  return TextView::npos;
}

}  // namespace triax::model::jinja
