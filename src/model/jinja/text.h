// A template's strings. Each character has marks above its code, which say where it came from. They
// travel through slicing and joining, and comparisons ignore them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace triax::model::jinja {

constexpr int code_bits = 21;
constexpr char32_t generated_mark = char32_t{1} << 31;  // within {% generation %}
constexpr int most_origins = 1 << 10;

constexpr char32_t code_of(char32_t letter) { return letter & ((1 << code_bits) - 1); }
// 0 for the template's own text.
constexpr int origin_of(char32_t letter) {
  return static_cast<int>(letter >> code_bits) % most_origins;
}
// Another character, with the marks of `letter`.
constexpr char32_t recoded(char32_t letter, char32_t code) {
  return letter - code_of(letter) + code;
}

struct MarkedTraits : std::char_traits<char32_t> {
  static constexpr bool eq(char32_t a, char32_t b) { return code_of(a) == code_of(b); }
  static constexpr bool lt(char32_t a, char32_t b) { return code_of(a) < code_of(b); }
  static constexpr int compare(const char32_t* a, const char32_t* b, size_t size) {
    for (size_t i = 0; i < size; ++i) {
      if (!eq(a[i], b[i])) return lt(a[i], b[i]) ? -1 : 1;
    }
    return 0;
  }
  static constexpr const char32_t* find(const char32_t* text, size_t size, char32_t letter) {
    for (size_t i = 0; i < size; ++i) {
      if (eq(text[i], letter)) return text + i;
    }
    return nullptr;
  }
};

using Text = std::basic_string<char32_t, MarkedTraits>;
using TextView = std::basic_string_view<char32_t, MarkedTraits>;

Text to_text(std::string_view utf8, int origin = 0);
std::string to_utf8(TextView text);

bool is_space(char32_t letter);  // as in Python

// Limits the work that the thread does while it exists. A step is about a character's copy.
class StepLimit {
 public:
  StepLimit();
  StepLimit(const StepLimit&) = delete;
  StepLimit& operator=(const StepLimit&) = delete;
  ~StepLimit();

  // Throws InputError past the limit.
  static void spend(size_t steps);
};

constexpr size_t longest_text = size_t{1} << 24;

// These two spend steps, and the first keeps to longest_text.
void append(Text& text, TextView more);
size_t find_text(TextView text, TextView part, size_t from = 0);

}  // namespace triax::model::jinja
