// JSON as Python writes it, which may have NaN, Infinity and whole numbers of any length.
#pragma once

#include <string>
#include <string_view>

namespace triax::model {

// Standard JSON with the same lines. NaN and the infinities become marked strings, and whole
// numbers beyond 64 bits become floats.
std::string from_python_json(std::string_view text);

// Turns the marked strings back into Python's words.
std::string to_python_json(std::string text);

}  // namespace triax::model
