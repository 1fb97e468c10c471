// JSON as Python writes it, which may have NaN, Infinity and whole numbers of any length.
#pragma once

#include <string>
#include <string_view>

namespace triax {

// Takes a string, a word or number, or one mark or blank off the front of `json`. It validates
// nothing, so it also serves for what parsers refuse or respell, such as NaN and long numbers.
std::string_view take_json_token(std::string_view& json);

// Python writes NaN, Infinity, integers of any length and lone surrogates, all of which parsers
// refuse. They become 0 or an empty string, except in `kept_field`.
std::string without_python_extensions(std::string_view record, const std::string& kept_field = {});

// Standard JSON with the same lines. NaN and the infinities become marked strings, and whole
// numbers beyond 64 bits become floats.
std::string from_python_json(std::string_view text);

// Turns the marked strings back into Python's words.
std::string to_python_json(std::string text);

}  // namespace triax
