// The part of Jinja that chat templates use, set up as transformers does. A template reaches
// nothing but its variables and the clock, and has limits on its depth, its steps and its output.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "model/jinja/value.h"

namespace triax::model::jinja {

// Immutable, so safe from any thread. Each fault is an InputError that starts with the template's
// name and the line.
class Template {
 public:
  Template(std::string_view source, std::string name);

  Text render(Dict variables) const;

 private:
  std::string name_;
  std::shared_ptr<const Node> root_;
};

// The value that a list or a dict of constants spells, as Python prints it. Throws InputError.
Value parse_literal(std::string_view source);

}  // namespace triax::model::jinja
