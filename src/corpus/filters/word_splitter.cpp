// Marks come off both ends until an abbreviation or a contraction is left, or nothing changes. What
// remains is cut at inner marks, unless it is an address.
#include "corpus/filters/word_splitter.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <deque>
#include <string>
#include <unordered_set>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

using WordSet = std::unordered_set<std::string_view>;

WordSet set_of(std::string_view list) {
  WordSet set;
  for_each_listed(list, [&](std::string_view word) { set.insert(word); });
  return set;
}

bool is_among(int32_t code, std::u32string_view set) {
  return set.find(code) != std::u32string_view::npos;
}

bool is_digit(int32_t code) { return code >= '0' && code <= '9'; }
bool is_letter(int32_t code) { return class_of(code) == CharacterClass::letter; }
// A letter without case is both.
bool is_small(int32_t code) { return is_letter(code) && u_isupper(code) == 0; }
bool is_capital(int32_t code) { return is_letter(code) && u_islower(code) == 0; }
bool is_icon(int32_t code) { return code > 0x7f && u_charType(code) == U_OTHER_SYMBOL; }
bool is_currency(int32_t code) { return code != U'¢' && u_charType(code) == U_CURRENCY_SYMBOL; }
bool is_quote(int32_t code) {
  return is_among(code, U"\"',`«´»‘’‚“”„〈〉《》「」『』【】〔〕（）⟦⟧");
}

bool is_separate_mark(int32_t code) {
  if (code >= 'a' && code <= 'z') return false;
  return is_quote(code) || is_among(code, U"!#&()*:;<>?[]_{}¡·¿،؛؟٪۔।…、。！，：；？～");
}

bool is_edge_mark(int32_t code) {
  return is_separate_mark(code) || is_icon(code) || code == U'–' || code == U'—';
}

bool is_whole_word(std::string_view word) {
  static const WordSet whole = set_of(
      "Mr. Mrs. Ms. Messrs. Dr. Prof. Jr. St. Mt. Adm. Gen. Gov. Rep. Rev. Sen. Ph.D. Bros. Co. "
      "co. "
      "Corp. Inc. Ltd. a.m. p.m. e.g. E.g. i.e. I.e. vs. and/or w/o C++ "
      "Jan. Feb. Mar. Apr. Jun. Jul. Aug. Sep. Sept. Oct. Nov. Dec. "
      "Ala. Ariz. Ark. Calif. Colo. Conn. Del. Fla. Ga. Ill. Ind. Kan. Ky. La. Mass. Md. Mich. "
      "Minn. "
      "Miss. Mo. Mont. Neb. Nev. Okla. Ore. Pa. Tenn. Va. Wash. Wis. "
      "'s ’s ‘s 'S ’S 'd ’d 'll ’ll 're ’re 'em ’em 'cause ’cause '' "
      ":) :-) ;) ;-) :( :-( :D :-D :P :-P :p :/ :| =) (: ): 8) <3 ^_^");
  const bool is_initial = word.size() == 2 && word[0] >= 'a' && word[0] <= 'z' && word[1] == '.';
  return is_initial || whole.contains(word);
}

// Gives where a contraction's second word starts, or 0. Most are also known without their
// apostrophe.
class Contractions {
 public:
  Contractions() {
    add("ai are ca could dare did do does had has have is may might must need ought sha should was "
        "were wo would",
        "n't n’t nt 've ’ve");
    add("i you he she it we they who what when where why how there that this these those",
        "'d ’d d 'll ’ll ll 're ’re re 've ’ve ve s");
    add("i", "'m ’m m");
    add("can", "not");
    add("gon", "na");
    add("got", "ta");
    for_each_listed("is its ill hell shell shed well were whore wes ire",
                    [&](std::string_view word) { table_.add(word, 0); });
  }

  size_t find(std::string_view word) const {
    return is_ascii_upper(word.back()) ? 0 : table_[word];
  }

 private:
  void add(std::string_view hosts, std::string_view clitics) {
    for_each_listed(hosts, [&](std::string_view host) {
      for_each_listed(clitics, [&](std::string_view clitic) {
        table_.add(words_.emplace_back(host).append(clitic), host.size());
      });
    });
  }

  std::deque<std::string> words_;
  WordTable<size_t> table_;
};

size_t leading_dots(std::string_view word) {
  return word.starts_with("..") ? std::min(word.find_first_not_of('.'), word.size()) : 0;
}

size_t prefix_bytes(std::string_view word) {
  if (word.starts_with("US$")) return 3;
  if (is_ascii_alphanumeric(word[0])) return 0;
  const auto [code, bytes] = first_character(word);
  const bool is_plus = code == '+' && (word.size() == 1 || !is_ascii_digit(word[1]));
  const bool splits = is_plus || is_edge_mark(code) || is_currency(code) || is_among(code, U"%=§");
  return splits ? bytes : leading_dots(word);
}

// What follows a number's last digit, as in "5km".
size_t unit_bytes(std::string_view word) {
  static const WordSet units = set_of(
      "% + mm cm dm m km nm µm m² km² m³ ha in ft yd mg µg g kg t lb oz mph kmh km/h m/s Pa hPa "
      "mbar "
      "kb KB mb MB gb GB tb TB K M G T");
  const std::string_view end = word.substr(word.size() - std::min<size_t>(word.size(), 6));
  const size_t digit = end.find_last_of("0123456789");
  if (digit >= end.size() - 1) return 0;
  const std::string_view unit = end.substr(digit + 1);
  const Character first = first_character(unit);
  const bool is_money = is_currency(first.code) && first.bytes == std::ssize(unit);
  return is_money || units.contains(unit) ? unit.size() : 0;
}

// After a single capital it marks an initial, as in "U.S.".
bool is_full_stop_after(std::string_view stem) {
  if (stem.empty()) return false;
  const auto [code, bytes] = last_character(stem);
  if (is_small(code) || is_digit(code) || is_separate_mark(code) || is_among(code, U"%+-|²")) {
    return true;
  }
  stem.remove_suffix(bytes);
  if (!is_capital(code) || stem.empty()) return false;
  return stem.ends_with("°") || is_capital(last_character(stem).code);
}

size_t suffix_bytes(std::string_view word) {
  if (word.empty()) return 0;
  if (word.ends_with("..")) return word.size() - (word.find_last_not_of('.') + 1);
  if (word.ends_with('.')) return is_full_stop_after(word.substr(0, word.size() - 1)) ? 1 : 0;
  static constexpr std::string_view endings[] = {"'s", "'S", "’s", "’S", "……"};
  for (const std::string_view ending : endings) {
    if (word.ends_with(ending)) return ending.size();
  }
  const auto [code, bytes] = last_character(word);
  return is_edge_mark(code) ? bytes : unit_bytes(word);
}

// A web or e-mail address, with or without its scheme.
bool is_address(std::string_view word) {
  if (const size_t scheme = word.find("://"); scheme != std::string_view::npos) {
    word.remove_prefix(scheme + 3);
  }
  std::string_view host = word.substr(0, word.find_first_of("/?#"));
  host.remove_prefix(host.rfind('@') + 1);
  const size_t port = host.find_last_not_of("0123456789");
  if (port != std::string_view::npos && host[port] == ':') host = host.substr(0, port);
  const size_t dot = host.rfind('.');
  if (dot == std::string_view::npos || host.size() - dot < 3) return false;
  const auto fits_name = [](char c) {
    return is_ascii_alphanumeric(c) || (c & 0x80) != 0 || c == '-' || c == '_' || c == '.';
  };
  return dot > 0 && std::ranges::all_of(host, fits_name) && host.find("..") > dot &&
         std::ranges::all_of(host.substr(dot + 1), [](char c) { return c >= 'a' && c <= 'z'; });
}

// The mark that starts `rest`, if it parts two words.
size_t infix_bytes(int32_t before, std::string_view rest) {
  const auto [code, bytes] = first_character(rest);
  if (code == U'…' || is_icon(code)) return bytes;
  if (const size_t dots = leading_dots(rest)) return dots;
  const size_t size = rest.starts_with("---") ? 3 : rest.starts_with("--") ? 2 : bytes;
  const int32_t after = size < rest.size() ? first_character(rest.substr(size)).code : ' ';
  if (is_digit(before) && is_among(code, U"+-*^") && is_digit(after)) return bytes;
  if (code == '.') {
    return (is_small(before) || is_quote(before)) && (is_capital(after) || is_quote(after)) ? 1 : 0;
  }
  const bool joins = is_among(code, U"-–—~:<>=/") && (is_letter(before) || is_digit(before));
  return is_letter(after) && (joins || (code == ',' && is_letter(before))) ? size : 0;
}

void append_stem(std::string_view stem, Segments& words) {
  if (std::ranges::all_of(stem, is_ascii_alphanumeric) || is_whole_word(stem) || is_address(stem))
    return words.push_back(stem);
  size_t start = 0;
  for (size_t at = first_character(stem).bytes; at < stem.size(); ++at) {
    if (is_ascii_alphanumeric(stem[at]) || is_continuation_byte(stem[at])) continue;
    const size_t bytes = infix_bytes(last_character(stem.substr(0, at)).code, stem.substr(at));
    if (bytes == 0) continue;
    if (at > start) words.push_back(stem.substr(start, at - start));
    words.push_back(stem.substr(at, bytes));
    start = at + bytes;
    at = start - 1;
  }
  if (start < stem.size()) words.push_back(stem.substr(start));
}

bool append_contraction(std::string_view word, Segments& words) {
  static const Contractions contractions;
  const size_t clitic = contractions.find(word);
  if (clitic > 0) words.insert(words.end(), {word.substr(0, clitic), word.substr(clitic)});
  return clitic > 0;
}

}  // namespace

void append_words(std::string_view piece, Segments& words) {
  constexpr size_t longest_whole_word = 8;
  const auto is_whole = [](std::string_view word) {
    return word.size() <= longest_whole_word && is_whole_word(word);
  };
  if (std::ranges::all_of(piece, is_ascii_letter)) {
    if (!piece.empty() && !append_contraction(piece, words)) words.push_back(piece);
    return;
  }
  Segments suffixes;
  while (!piece.empty() && !is_whole(piece)) {
    const size_t prefix = prefix_bytes(piece);
    if (prefix > 0) words.push_back(piece.substr(0, prefix));
    piece.remove_prefix(prefix);
    if (prefix > 0 && is_whole(piece)) break;
    const size_t suffix = suffix_bytes(piece);
    if (suffix > 0) suffixes.push_back(piece.substr(piece.size() - suffix));
    piece.remove_suffix(suffix);
    if (prefix + suffix == 0) break;
  }
  if (!piece.empty() && !append_contraction(piece, words)) append_stem(piece, words);
  words.insert(words.end(), suffixes.rbegin(), suffixes.rend());
}

}  // namespace triax::corpus
