// What a page says about its character set, and what browsers take that to mean.
#pragma once

#include <string_view>

namespace triax::corpus {

// ICU's name for the encoding that a label stands for on the web; empty if it is unknown.
std::string_view encoding_of_label(std::string_view label);

// The same for the label in the page's meta tags, or else in its XML declaration.
std::string_view encoding_in_markup(std::string_view html);

}  // namespace triax::corpus
