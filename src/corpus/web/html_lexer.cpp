#include "corpus/web/html_lexer.h"

#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

bool ends_tag_name(char c) { return c <= '>' && (is_html_space(c) || c == '/' || c == '>'); }

bool starts_with_tag_name(std::string_view text, std::string_view lower_name) {
  return text.size() > lower_name.size() && ends_tag_name(text[lower_name.size()]) &&
         equals_folded(text.substr(0, lower_name.size()), lower_name);
}

}  // namespace

inline std::string_view HtmlLexer::take(size_t count) {
  const std::string_view taken(rest_.begin(), std::min(count, rest_.size()));
  rest_.remove_prefix(taken.size());
  return taken;
}

template <typename Predicate>
std::string_view HtmlLexer::take_while(Predicate holds) {
  size_t count = 0;
  while (count < rest_.size() && holds(rest_[count])) ++count;
  return take(count);
}

HtmlToken HtmlLexer::next() {
  skip_attributes();
  while (!rest_.empty()) {
    const char second = rest_[0] == '<' && rest_.size() > 1 ? rest_[1] : ' ';
    if (is_ascii_letter(second)) return read_tag(HtmlToken::Kind::start_tag);
    if (second == '/' && rest_.size() > 2 && is_ascii_letter(rest_[2])) {
      return read_tag(HtmlToken::Kind::end_tag);
    }
    if (second != '!' && second != '?' && second != '/') {
      return {HtmlToken::Kind::text, take(rest_.find('<', 1))};
    }
    if (rest_.starts_with("<!--")) {
      skip_comment();
    } else {
      skip_past('>');
    }
  }
  return {};
}

HtmlToken HtmlLexer::read_tag(HtmlToken::Kind kind) {
  take(kind == HtmlToken::Kind::end_tag ? 2 : 1);
  in_tag_ = true;
  return {kind, take_while([](char c) { return !ends_tag_name(c); })};
}

bool HtmlLexer::next_attribute(HtmlAttribute& attribute) {
  if (!in_tag_) return false;
  const std::string_view gap = take_while([](char c) { return is_html_space(c) || c == '/'; });
  if (rest_.empty() || rest_[0] == '>') {
    take(1);
    self_closing_ = gap.ends_with('/');
    in_tag_ = false;
    return false;
  }
  attribute.name = take_while([](char c) { return !ends_tag_name(c) && c != '='; });
  take_while([](char c) { return is_html_space(c); });
  attribute.value = rest_.starts_with('=') ? read_value() : std::string_view();
  return true;
}

std::string_view HtmlLexer::read_value() {
  take(1);
  take_while([](char c) { return is_html_space(c); });
  if (!rest_.starts_with('"') && !rest_.starts_with('\'')) {
    return take_while([](char c) { return !is_html_space(c) && c != '>'; });
  }
  const char quote = take(1)[0];
  const std::string_view value = take(rest_.find(quote));
  take(1);
  return value;
}

std::string_view HtmlLexer::raw_text(std::string_view lower_name) {
  skip_attributes();
  size_t end = rest_.find('<');
  for (; end != std::string_view::npos; end = rest_.find('<', end + 1)) {
    const std::string_view tag = rest_.substr(end + 1);
    if (tag.starts_with('/') && starts_with_tag_name(tag.substr(1), lower_name)) break;
  }
  return take(end);
}

void HtmlLexer::skip_attributes() {
  HtmlAttribute unused;
  while (next_attribute(unused)) continue;
}

void HtmlLexer::skip_comment() {
  take(2);  // the opening dashes may close it too: "<!-->"
  size_t end = rest_.find('>');
  for (; end != std::string_view::npos; end = rest_.find('>', end + 1)) {
    const std::string_view body = rest_.substr(0, end);
    if (body.ends_with("--") || body.ends_with("--!")) break;
  }
  take(end);
  take(1);
}

void HtmlLexer::skip_past(char end) {
  take(rest_.find(end));
  take(1);
}

}  // namespace triax::corpus
