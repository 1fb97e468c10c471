// Repairs text that was decoded wrongly or has stray control codes, much as ftfy does.
#pragma once

#include <string>

namespace triax::corpus {

// Undoes mojibake and, in text without tags, HTML entities. Drops control characters (but tab,
// line feed and form feed), byte-order marks and terminal escapes; reads C1 controls as
// Windows-1252; makes every line end "\n"; splits the ligatures "ﬀ" to "ﬆ"; and normalises to NFC.
// Quotes and the widths of characters stay. True if the text changed.
bool repair_text(std::string& utf8_text);

}  // namespace triax::corpus
