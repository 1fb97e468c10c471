// Superscripts, subscripts and mathematics as plain text that says the same.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "corpus/web/html_tags.h"

namespace triax::corpus {

// Reads the element whose start tag `lexer` has just given, which is of the kind `formula`. An
// unclosed one ends with its block. `before` is the text that it touches, if any.
std::string read_formula(const Tag& tag, const Attributes& attributes, HtmlLexer& lexer,
                         std::string_view before);

// Between dollar signs, unless it has no command and so reads as it stands.
std::string tex_text(std::string_view tex);

// The TeX of an image that shows a formula.
std::optional<std::string> tex_of_image(const Attributes& attributes);

// Whether the element is the glyphs or the picture of a formula whose source stands beside it.
bool is_typeset_copy(const Attributes& attributes, bool follows_formula);

}  // namespace triax::corpus
