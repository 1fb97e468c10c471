// ASCII classes and comparisons as HTML defines them, whatever the locale.
#pragma once

#include <algorithm>
#include <string_view>

namespace triax::corpus {

constexpr bool is_html_space(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f';
}
constexpr bool is_ascii_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_ascii_letter(char c) { return is_ascii_upper(c) || (c >= 'a' && c <= 'z'); }
constexpr bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii_alphanumeric(char c) { return is_ascii_letter(c) || is_ascii_digit(c); }
constexpr char fold_ascii(char c) { return is_ascii_upper(c) ? static_cast<char>(c + 32) : c; }

// In these two, `lower` has no capitals.
constexpr bool equals_folded(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, fold_ascii);
}

constexpr size_t find_folded(std::string_view text, std::string_view lower) {
  const auto found = std::ranges::search(text, lower, {}, fold_ascii);
  return found.empty() ? std::string_view::npos : found.begin() - text.begin();
}

// Calls `visit` with each word of a table written as one string, with single spaces between.
template <typename Visit>
constexpr void for_each_listed(std::string_view list, Visit visit) {
  while (!list.empty()) {
    const size_t end = std::min(list.find(' '), list.size());
    visit(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
}

}  // namespace triax::corpus
