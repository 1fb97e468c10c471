// Finding the character set of a page from the web, and converting the page to UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace triax::corpus {

// Valid UTF-8, whatever the bytes. `declared_charset` is the HTTP header's, and may be empty. A
// character cut off at the end is dropped, and other invalid bytes become U+FFFD.
std::string to_utf8(std::string_view bytes, std::string_view declared_charset, bool is_html);

// ICU's name for the encoding that a label stands for on the web; empty if it is unknown.
std::string_view encoding_of_label(std::string_view label);

// The same for the label in the page's meta tags, or else in its XML declaration.
std::string_view encoding_in_markup(std::string_view html);

}  // namespace triax::corpus
