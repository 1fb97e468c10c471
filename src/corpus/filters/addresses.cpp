#include "corpus/filters/addresses.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/unicode.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

// Accented Latin letters count. Other scripts may have no space before an address.
bool is_name_character(int32_t code) {
  if (code < 0x80) return is_ascii_alphanumeric(static_cast<char>(code));
  return code < 0x250 && class_of(code) == CharacterClass::letter;
}

// The bytes of the mailbox's name that ends `before`.
size_t mailbox_bytes(std::string_view before) {
  constexpr std::u32string_view marks = U"!#$%&'*+-/=?^_`{|}~";
  if (before.ends_with('/') || before.ends_with('.')) return 0;  // as in "site.org/@name"
  size_t bytes = 0;
  for (std::string_view rest = before; !rest.empty() && !rest.ends_with("..");) {
    const auto [code, size] = last_character(rest);
    rest.remove_suffix(size);
    if (is_name_character(code) || code == '_') {
      bytes = before.size() - rest.size();
    } else if (code != '.' && marks.find(code) == std::u32string_view::npos) {
      break;
    }
  }
  return bytes;
}

// The bytes of the domain that starts `after`. It ends in letters, unlike the version in
// "tool@1.2".
size_t domain_bytes(std::string_view after) {
  size_t bytes = 0;
  bool may_end = false;  // in a label after a dot, which starts with a letter
  bool starts_label = true;
  for (std::string_view rest = after; !rest.empty();) {
    const auto [code, size] = first_character(rest);
    rest.remove_prefix(size);
    if (!is_name_character(code) && (starts_label || (code != '.' && code != '-'))) break;
    const bool is_letter = class_of(code) == CharacterClass::letter;
    if (starts_label) may_end = is_letter && rest.size() + size < after.size();
    starts_label = code == '.';
    if (may_end && is_letter) bytes = after.size() - rest.size();
  }
  return bytes;
}

bool is_public(uint32_t address) {
  // The first address and the prefix's length of each block that IANA does not route.
  constexpr std::pair<uint32_t, int> reserved[] = {
      {0x00000000, 8},  {0x0a000000, 8},  {0x64400000, 10}, {0x7f000000, 8},  {0xa9fe0000, 16},
      {0xac100000, 12}, {0xc0000000, 24}, {0xc0000200, 24}, {0xc0a80000, 16}, {0xc6120000, 15},
      {0xc6336400, 24}, {0xcb007100, 24}, {0xf0000000, 4}};
  return std::ranges::none_of(reserved, [&](const auto& block) {
    return (address ^ block.first) >> (32 - block.second) == 0;
  });
}

bool is_ipv4(std::string_view word, bool only_public) {
  uint32_t address = 0;
  return word.size() < INET_ADDRSTRLEN &&
         inet_pton(AF_INET, std::string(word).c_str(), &address) == 1 &&
         (!only_public || is_public(ntohl(address)));
}

// Source code has many words such as "a::b", so one that is not public needs a group of 4 digits.
bool is_ipv6(std::string_view word, bool only_public) {
  std::array<uint32_t, 4> parts{};
  if (word.size() >= INET6_ADDRSTRLEN || word.find(':') != 4 || word.ends_with(':') ||
      inet_pton(AF_INET6, std::string(word).c_str(), parts.data()) != 1) {
    return false;
  }
  const uint32_t start = ntohl(parts[0]);
  const bool is_routed = start >> 29 == 1 && start != 0x20010db8;
  if (word.size() < 10) return false;  // such as the slice "2048::2"
  return is_routed || (!only_public && (start >> 29 == 1 || start >> 26 == 0x3f));
}

// The longest run from `first` of characters that fit, without a mark that ends it.
template <typename Fits>
std::string_view take_run(std::string_view text, size_t first, Fits fits) {
  std::string_view run(text.begin() + first,
                       std::find_if_not(text.begin() + first, text.end(), fits));
  if (run.ends_with('.') || run.ends_with(':')) run.remove_suffix(1);
  return run;
}

}  // namespace

std::vector<std::string_view> find_email_addresses(std::string_view text) {
  std::vector<std::string_view> found;
  for (size_t at = 0; (at = text.find('@')) != std::string_view::npos;) {
    const size_t mailbox = mailbox_bytes(text.substr(0, at));
    const size_t domain = mailbox > 0 ? domain_bytes(text.substr(at + 1)) : 0;
    if (domain > 0) found.push_back(text.substr(at - mailbox, mailbox + 1 + domain));
    text.remove_prefix(at + 1 + domain);
  }
  return found;
}

// A part of a longer dotted number, such as "1.3.6.1.4", is none. A fifth part of four or five
// digits is a port, as tcpdump writes it.
std::vector<std::string_view> find_ip_addresses(std::string_view text, bool only_public) {
  std::vector<std::string_view> found;
  const auto fits_ipv6 = [](char c) {
    return std::isxdigit(static_cast<uint8_t>(c)) != 0 || c == ':';
  };
  for (size_t at = 0; at < text.size(); ++at) {
    if (at + 4 < text.size() && text[at + 4] == ':' &&
        (at == 0 || !is_ascii_alphanumeric(text[at - 1]))) {
      const std::string_view word = take_run(text.substr(at, INET6_ADDRSTRLEN + 1), 0, fits_ipv6);
      if (is_ipv6(word, only_public)) {
        at += found.emplace_back(word).size() - 1;
        continue;
      }
    }
    if (!is_ascii_digit(text[at])) continue;
    std::string_view word =
        take_run(text, at, [](char c) { return is_ascii_digit(c) || c == '.'; });
    at += word.size() - 1;
    word = word.substr(0, word.find(".."));
    if (word.ends_with('.')) word.remove_suffix(1);
    const size_t dot = word.rfind('.');
    if (dot == std::string_view::npos) continue;
    if (word.size() - dot > 4) word = word.substr(0, dot);
    if (is_ipv4(word, only_public)) found.push_back(word);
  }
  return found;
}

}  // namespace triax::corpus
