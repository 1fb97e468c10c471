// The main text of a web page: its article, thread, manual or list, without what surrounds it.
#pragma once

#include <string>
#include <string_view>

namespace triax::corpus {

// Valid UTF-8 with a line for each paragraph; empty if the page has no text. Any markup is taken,
// in time and memory linear in its size.
std::string main_text(std::string_view utf8_html);

}  // namespace triax::corpus
