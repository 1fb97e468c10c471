#include "corpus/web/formulas.h"

#include <algorithm>
#include <vector>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/web/ascii.h"
#include "corpus/web/element_roles.h"

namespace triax::corpus {
namespace {

constexpr size_t deepest_formula = 32;  // deeper tags are passed over
constexpr size_t most_operands = 4096;
constexpr size_t longest_script = 40;  // bytes; a longer one is only small print

using Operands = std::vector<std::string>;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> list) {
  return std::ranges::any_of(list,
                             [&](std::string_view item) { return equals_folded(word, item); });
}

bool has_word_character(std::string_view text) {
  for (Character next; !text.empty(); text.remove_prefix(next.bytes)) {
    next = first_character(text);
    const CharacterClass kind = class_of(next.code);
    if (kind == CharacterClass::letter || kind == CharacterClass::number) return true;
  }
  return false;
}

// In parentheses, unless it is one character, number or word.
std::string grouped(std::string_view text, bool may_have_sign = false) {
  std::string_view rest = text = strip(text);
  for (const std::string_view sign : {"-", "−", "–", "+"}) {
    if (may_have_sign && rest.starts_with(sign)) rest.remove_prefix(sign.size());
  }
  const bool is_bracketed = rest.starts_with('(') && rest.find(')') == rest.size() - 1;
  const bool is_atom = is_bracketed || count_characters(rest) <= 1 ||
                       std::ranges::all_of(rest, is_ascii_letter) ||
                       rest.find_first_not_of("0123456789.") == std::string_view::npos;
  return is_atom ? std::string(text) : "(" + std::string(text) + ")";
}

std::string script_text(bool is_raised, std::string_view content, bool is_link,
                        std::string_view before) {
  const std::string_view text = strip(content);
  if (text.size() > longest_script || !has_word_character(text) || text.starts_with('[')) {
    return std::string(content);
  }
  if (is_link) return "[" + std::string(text) + "]";  // to a footnote
  const char last = before.empty() ? ' ' : before.back();
  const bool is_ending =
      is_one_of(text, {"st", "nd", "rd", "th", "er", "re", "ème", "º", "ª", "tm"});
  // As in "H2O" and "Ca(OH)2"
  const bool ends_element =
      is_ascii_upper(last) || last == ')' ||
      (before.size() > 1 && is_ascii_letter(last) && is_ascii_upper(before.end()[-2]));
  if (is_raised ? is_ending : ends_element && std::ranges::all_of(text, is_ascii_digit)) {
    return std::string(content);
  }
  return (is_raised ? "^" : "_") + grouped(text, true) + (strip_end(content) == content ? "" : " ");
}

std::string joined(const Operands& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    // "2" before "1/2" must not read as "21/2".
    const bool touches = !text.empty() && is_ascii_digit(text.back()) && is_ascii_digit(part[0]);
    if (&part != parts.data()) text += touches && separator.empty() ? " " : separator;
    text += part;
  }
  return text;
}

// A factor after a fraction or a script would seem to be part of it.
std::string row_text(Operands parts) {
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const bool is_compound =
        parts[i].size() > 1 && parts[i].find_first_of("/^_") != std::string::npos;
    if (is_compound && is_ascii_alphanumeric(parts[i + 1][0])) parts[i] += ' ';
  }
  return joined(parts, "");
}

std::string mathml_text(std::string_view name, const Operands& parts) {
  const auto is = [&](std::initializer_list<std::string_view> names, size_t operands) {
    return parts.size() >= operands && is_one_of(name, names);
  };
  const auto script = [&](const char* mark, size_t index) {
    return mark + grouped(parts[index], true);
  };
  if (is({"mfrac"}, 2)) return grouped(parts[0]) + "/" + grouped(parts[1]);
  if (is({"msup", "mover"}, 2)) return grouped(parts[0]) + script("^", 1);
  if (is({"msub", "munder"}, 2)) return grouped(parts[0]) + script("_", 1);
  if (is({"msubsup", "munderover"}, 3)) return grouped(parts[0]) + script("_", 1) + script("^", 2);
  if (is({"mroot"}, 2)) return grouped(parts[0]) + "^(1/" + grouped(parts[1]) + ")";
  if (is({"msqrt"}, 0)) return "sqrt(" + row_text(parts) + ")";
  if (is({"mfenced"}, 0)) return "(" + joined(parts, ", ") + ")";
  if (is({"mtable"}, 0)) return "[" + joined(parts, "; ") + "]";
  if (is({"mtr"}, 0)) return joined(parts, ", ");
  if (is({"mspace"}, 0)) return " ";
  if (is({"annotation", "annotation-xml", "mphantom"}, 0)) return "";
  return row_text(parts);
}

class FormulaReader {
 public:
  explicit FormulaReader(HtmlLexer& lexer) : lexer_(lexer) {}

  std::string read(std::string_view name, const Attributes& attributes, std::string_view before) {
    const bool is_math = equals_folded(name, "math");
    in_math_ |= is_math;
    open_.push_back(name);
    const Operands parts = lexer_.self_closing() ? Operands() : read_children();
    open_.pop_back();
    std::string storage;
    if (is_math && tex_.empty()) tex_ = decode_entities(attributes.alttext, storage);
    if (is_math && !strip(tex_).empty()) return tex_text(tex_);
    if (find_folded(attributes.encoding, "-tex") != std::string_view::npos)
      tex_ = joined(parts, "");
    if (in_math_) return mathml_text(name, parts);
    std::string text;
    for (const std::string& part : parts) text += part;
    if (!is_one_of(name, {"sup", "sub"})) return text;
    return script_text(equals_folded(name, "sup"), text, has_link_, before);
  }

 private:
  Operands read_children() {
    Operands parts;
    std::string storage;
    while (true) {
      if (parts.size() > most_operands) {  // which keeps memory in proportion to the text
        parts[most_operands - 1] += parts.back();
        parts.pop_back();
      }
      const HtmlLexer at_token = lexer_;
      const HtmlToken token = lexer_.next();
      if (token.kind == HtmlToken::Kind::text) {
        std::string text(decode_entities(token.text, storage));
        if (in_math_) text = without_invisible_operators(text);
        if (!text.empty()) parts.push_back(std::move(text));
      } else if (token.kind == HtmlToken::Kind::start_tag && !is_block(find_tag(token.text).kind)) {
        read_child(token.text, parts);
      } else {
        // Any other tag is left for the element that it ends.
        const bool is_own =
            token.kind == HtmlToken::Kind::end_tag &&
            std::ranges::equal(token.text, open_.back(), {}, fold_ascii, fold_ascii);
        if (!is_own) lexer_ = at_token;
        return parts;
      }
    }
  }

  void read_child(std::string_view name, Operands& parts) {
    const Tag tag = find_tag(name);
    const Attributes attributes = read_attributes(lexer_);
    if (tag.kind == TagKind::raw) lexer_.raw_text(tag.name);
    if (tag.kind == TagKind::line_break) parts.emplace_back(" ");
    if (tag.kind == TagKind::empty || tag.kind == TagKind::line_break ||
        open_.size() >= deepest_formula)
      return;
    has_link_ |= !attributes.href.empty();
    std::string text = read(name, attributes, parts.empty() ? std::string_view() : parts.back());
    if (!is_hidden(attributes)) parts.push_back(std::move(text));
  }

  // Those for applying a function, multiplying and listing.
  static std::string without_invisible_operators(std::string_view text) {
    if (is_one_of(strip(text), {"\u2061", "\u2063"})) return " ";
    if (strip(text) == "\u2062") return "";
    return std::string(strip(text).empty() ? "" : text);
  }

  HtmlLexer& lexer_;
  std::vector<std::string_view> open_;
  std::string tex_;  // the source, if the MathML has it
  bool in_math_ = false;
  bool has_link_ = false;
};

}  // namespace

std::string read_formula(const Tag& tag, const Attributes& attributes, HtmlLexer& lexer,
                         std::string_view before) {
  return FormulaReader(lexer).read(tag.name, attributes, before);
}

std::string tex_text(std::string_view tex) {
  tex = strip(tex);
  // Sites wrap their formulas in a style, and old MathJax in a comment for XML parsers.
  for (const auto& [start, end] :
       {std::pair<std::string_view, std::string_view>{"{\\displaystyle", "}"},
        {"{\\textstyle", "}"},
        {"% <![CDATA[", "%]]>"}}) {
    if (!tex.starts_with(start) || !tex.ends_with(end)) continue;
    tex = strip(tex.substr(start.size(), tex.size() - start.size() - end.size()));
  }
  const bool is_marked = tex.starts_with('$') || tex.starts_with("\\(") || tex.starts_with("\\[");
  if (is_marked || tex.find('\\') == std::string_view::npos) return std::string(tex);
  return "$" + std::string(tex) + "$";
}

std::optional<std::string> tex_of_image(const Attributes& attributes) {
  const auto has_any = [](std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
  };
  if (attributes.alt.empty()) return std::nullopt;
  const bool is_formula = attributes.classes == "tex" ||
                          has_any(attributes.classes, {"latex", "math", "equation", "formula"}) ||
                          has_any(attributes.src, {"latex.", ".latex", "tex.cgi", "/math/"});
  if (!is_formula) return std::nullopt;
  std::string storage;
  return tex_text(decode_entities(attributes.alt, storage));
}

bool is_typeset_copy(const Attributes& attributes, bool follows_formula) {
  // MathJax 2 writes the source after its copy, in a script. The others write it first.
  const std::string_view classes = attributes.classes;
  if (classes.starts_with("MathJax")) return true;
  return follows_formula &&
         (classes == "katex-html" || classes.find("fallback") != std::string_view::npos);
}

}  // namespace triax::corpus
