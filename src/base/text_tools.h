// Small operations on valid UTF-8. Those that prompts depend on follow Python's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/display.h"

namespace triax {

bool is_python_space(int32_t code);
std::string_view strip(std::string_view text);
std::string_view strip_end(std::string_view text);
std::string capitalized(std::string_view text);  // the first letter raised, the others lowered
std::string ascii_lowered(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

size_t character_offset(std::string_view text, int64_t characters);  // at most the text's size

// Also takes "3.0", as a spreadsheet or pandas may write it.
std::optional<int64_t> parse_whole_number(std::string_view text);

void append_character(int32_t code, std::string& text);

}  // namespace triax
