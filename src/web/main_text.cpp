#include "web/main_text.h"

#include "web/html_lexer.h"

namespace triax {

std::string main_text(std::string_view utf8_html) {
  std::string text;
  HtmlLexer lexer(utf8_html);
  for (HtmlToken token; (token = lexer.next()).kind != HtmlToken::Kind::finished;) {
    if (token.kind == HtmlToken::Kind::text) text += token.text;
    if (token.kind != HtmlToken::Kind::start_tag) continue;
    if (token.text == "script" || token.text == "style") lexer.raw_text(token.text);
    if (token.text == "p") text += '\n';
  }
  return text;
}

}  // namespace triax
