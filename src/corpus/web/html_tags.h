// What the elements of HTML mean for parsing and for laying out text.
#pragma once

#include <cstdint>
#include <string_view>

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

}  // namespace triax::corpus
