// Cuts a template into text and the words of its tags, with Jinja's trim_blocks and lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/jinja/value.h"

namespace triax::model::jinja {

struct Token {
  // A symbol is an operator, a bracket, or one of the marks that open and close tags.
  enum class Kind : uint8_t { text, name, literal, symbol, end };

  Kind kind = Kind::end;
  int line = 0;
  std::string word;  // of a name or a symbol
  Value value;       // of text or a literal
};

// The last token is the end. Throws InputError, which starts with `name` and the line.
std::vector<Token> split_template(std::string_view source, const std::string& name);

}  // namespace triax::model::jinja
