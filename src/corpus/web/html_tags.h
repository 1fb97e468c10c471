// What the elements of HTML mean for parsing and laying out text, and the roles that they hint at.
#pragma once

#include <cstdint>
#include <string_view>

#include "corpus/web/html_lexer.h"

namespace triax::corpus {

// Elements in one group are treated alike.
enum class TagKind : uint8_t {
  phrase,  // b, span, and all that are unknown
  link,
  code,
  foreign,  // svg
  unread,   // ruby readings and the like, which no reader takes as part of the text
  empty,    // img, meta
  raw,      // script, style
  root,     // html, head, body
  line_break,
  // From here on, the element starts a line.
  container,  // div
  section,    // article, section
  paragraph,
  heading,
  preformatted,
  quote,
  list,
  item,
  definition,  // dt, dd
  table,
  row_group,
  row,
  cell,
};

constexpr bool is_block(TagKind kind) { return kind >= TagKind::container; }

struct Tag {
  std::string_view name;  // in small letters; empty if unknown
  TagKind kind = TagKind::phrase;
  uint8_t id = 0;  // what an end tag must share with its start tag
};

Tag find_tag(std::string_view name);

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
