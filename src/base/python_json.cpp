#include "base/python_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace triax {
namespace {

constexpr std::array<std::string_view, 3> python_words = {"NaN", "Infinity", "-Infinity"};

std::string marked_word(std::string_view word) { return fmt::format("\"__float__{}\"", word); }

// One that may not fit 64 bits.
bool is_huge_integer(std::string_view token) {
  constexpr size_t most_digits = 18;
  token.remove_prefix(token.starts_with('-') ? 1 : 0);
  return token.size() > most_digits &&
         token.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_python_word(std::string_view token) { return std::ranges::count(python_words, token) > 0; }

}  // namespace

std::string_view take_json_token(std::string_view& json) {
  size_t size = std::max<size_t>(json.find_first_of("\"{}[]:, \t\r\n"), 1);
  for (size_t end = 0; json[0] == '"';) {
    end = json.find('"', end + 1);
    size = std::min(end, json.size()) + 1;
    // A quote after an odd number of backslashes is part of the string.
    if (size > json.size() || (end - json.find_last_not_of('\\', end - 1)) % 2 == 1) break;
  }
  const std::string_view token = json.substr(0, size);
  json.remove_prefix(token.size());
  return token;
}

std::string without_python_extensions(std::string_view record, const std::string& kept_field) {
  const std::string quoted_field = '"' + kept_field + '"';
  std::string_view last_string;
  std::string plain;
  while (!record.empty()) {
    const std::string_view word = take_json_token(record);
    const auto has = [](std::string_view text, std::string_view part) {
      return text.find(part) != std::string_view::npos;
    };
    const bool may_be_text =
        !kept_field.empty() && (last_string == quoted_field || has(last_string, "\\"));
    if (word.starts_with('"') && !may_be_text && (has(word, "\\ud") || has(word, "\\uD"))) {
      plain += R"("")";
    } else {
      plain += is_huge_integer(word) || is_python_word(word) ? "0" : word;
    }
    if (word.starts_with('"')) last_string = word;
  }
  return plain;
}

std::string from_python_json(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    const std::string_view token = take_json_token(text);
    json += is_python_word(token) ? marked_word(token) : token;
    if (is_huge_integer(token)) json += ".0";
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

}  // namespace triax
