// Tells the main language of a text, with CLD2's full tables.
#pragma once

#include <string_view>

namespace triax::corpus {

constexpr std::string_view unknown_language = "un";

// Whether triax was built with it. If not, nothing else here works.
bool has_cld2();

// An ISO 639 code, of two letters if the language has one, or `unknown_language`. The view is
// valid for ever. A long text is judged by samples from its whole length.
std::string_view detect_language(std::string_view utf8_text);

// Whether detect_language can give this code.
bool is_language_code(std::string_view code);

}  // namespace triax::corpus
