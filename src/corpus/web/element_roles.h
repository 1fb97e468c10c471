// What an element's tag and attributes say that it is for. These are hints, and often wrong.
#pragma once

#include <cstdint>
#include <string_view>

#include "corpus/web/html_lexer.h"
#include "corpus/web/html_tags.h"

namespace triax::corpus {

// Where hints disagree, the later role wins.
enum class Role : uint8_t {
  none,
  header,       // a title with its byline, or the site's banner
  boilerplate,  // by class or id: menus, advertisements, captions, related stories
  comments,
  content,
  landmark,  // boilerplate by tag or ARIA role, such as nav
  hidden,
};

struct ElementHints {
  Role role = Role::none;
  uint16_t style = 0;         // a hash of the first class, or 0 without one
  bool has_target = false;    // href
  bool marks_thread = false;  // the page calls itself a forum's thread
};

// Reads the attributes of the start tag that `lexer` has just given.
ElementHints read_hints(const Tag& tag, HtmlLexer& lexer);

}  // namespace triax::corpus
