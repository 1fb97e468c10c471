#include "model/tokenizer/python_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace triax::model {
namespace {

constexpr std::array<std::string_view, 3> python_words = {"NaN", "Infinity", "-Infinity"};

std::string marked_word(std::string_view word) { return fmt::format("\"__float__{}\"", word); }

// A string, a number, a word, or else one byte.
std::string_view next_json_token(std::string_view text) {
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return text.substr(0, end + 1);
  }
  return text.substr(0, std::max(end, text.find_first_of(" \t\r\n,:[]{}\"")));
}

}  // namespace

std::string from_python_json(std::string_view text) {
  constexpr size_t longest_integer = 18;  // characters that surely fit 64 bits
  std::string json;
  while (!text.empty()) {
    const std::string_view token = next_json_token(text);
    text.remove_prefix(token.size());
    json += std::ranges::count(python_words, token) > 0 ? marked_word(token) : token;
    if (token.size() > longest_integer &&
        token.find_first_not_of("-0123456789") == std::string_view::npos) {
      json += ".0";
    }
  }
  return json;
}

std::string to_python_json(std::string text) {
  for (const std::string_view word : python_words) {
    const std::string marked = marked_word(word);
    for (size_t at = text.find(marked); at != std::string::npos; at = text.find(marked, at)) {
      text.replace(at, marked.size(), word);
    }
  }
  return text;
}

}  // namespace triax::model
