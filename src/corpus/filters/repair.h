// Repairs text that was decoded wrongly or has stray control codes, much as ftfy does.
#pragma once

#include <cstdint>
#include <string>

namespace triax::corpus {

// Undoes mojibake and, in prose without tags, HTML entities. Drops control characters (but tab,
// line feed and form feed), byte-order marks and terminal escapes; reads C1 controls as
// Windows-1252; makes every line end "\n"; splits the ligatures "ﬀ" to "ﬆ"; and normalises to NFC.
// Quotes and the widths of characters stay. True if the text changed.
bool repair_text(std::string& utf8_text);

// The character of a byte in Windows-1252. Its five unused bytes give the C1 controls.
int32_t windows_1252_character(uint8_t byte);

// The steps of repair_text. Each undoes one layer, wherever it is found in the valid UTF-8 `text`,
// and gives whether that changed it.
bool unescape_entities(std::string& text);
bool undo_mojibake(std::string& text);  // of Latin-1 and Windows-1252
bool undo_other_code_pages(std::string& text);

}  // namespace triax::corpus
