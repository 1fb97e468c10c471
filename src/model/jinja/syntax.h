// A parsed template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/jinja/value.h"

namespace triax::model::jinja {

struct Node {
  // The comments list the children.
  enum class Kind : uint8_t {
    constant,
    variable,
    list,
    tuple,
    dict,         // keys and values in turn
    attribute,    // the object
    item,         // the object, the key
    slice,        // the object, start, stop, step
    keyword,      // an argument's value, or a parameter's default
    call,         // the arguments
    method,       // the object, the arguments
    filter,       // as a method
    test,         // as a method
    unary,        // the operand
    binary,       // two operands
    chain,        // a comparison, and what its right side is compared with next
    conditional,  // the value, the condition, the other value
    capture,      // a block, whose output is the value
    block,        // statements
    output,       // a value
    branches,     // conditions and blocks in turn
    loop,         // the target, the items, the condition, the block, the block for no items
    assignment,   // the target, the value
    macro,        // the parameters, the block
    generation,   // a capture
    jump,
  };

  Kind kind = Kind::constant;
  int line = 0;
  std::string name;  // or the operator
  Value value;       // of a constant; else the name as a string
  std::vector<Node> children;
  int height = 0;
};

// Gives a block. Throws InputError, which starts with `name` and the line.
Node parse_template(std::string_view source, const std::string& name);

}  // namespace triax::model::jinja
