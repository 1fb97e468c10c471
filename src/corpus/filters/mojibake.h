// Undoes the reading of UTF-8 as Latin-1 or Windows-1252, which turns "é" into "Ã©".
#pragma once

#include <cstdint>
#include <string>

namespace triax::corpus {

// The character of a byte in Windows-1252. Its five unused bytes give the C1 controls.
int32_t windows_1252_character(uint8_t byte);

void append_code_point(int32_t code, std::string& text);

// Undoes one layer, wherever it is found in the valid UTF-8 `text`. True if that changed it.
bool undo_mojibake(std::string& text);

}  // namespace triax::corpus
