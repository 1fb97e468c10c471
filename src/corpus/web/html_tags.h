// What the elements and attributes of HTML mean for parsing and laying out text.
#pragma once

#include <cstdint>
#include <string_view>

#include "corpus/web/html_lexer.h"

namespace triax::corpus {

// Elements in one group are treated alike.
enum class TagKind : uint8_t {
  phrase,      // span, and all that are unknown
  formatting,  // b, em
  formula,     // math, sub, sup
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

// Those that matter here, with their character references as written.
struct Attributes {
  std::string_view classes, id, role, style, hidden, itemprop, itemtype;
  std::string_view href, src, alt, alttext, type, encoding, rel, name, content, colspan, rowspan;
};

// Of the start tag that `lexer` has just given. A bare `hidden` or `href` gets its name as its
// value.
Attributes read_attributes(HtmlLexer& lexer);

// Whether a style attribute gives the property a value that starts so.
bool sets_style(std::string_view style, std::string_view property, std::string_view value);

}  // namespace triax::corpus
