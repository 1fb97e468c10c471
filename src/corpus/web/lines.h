// A page's text as lines, which are judged as prose or navigation.
#pragma once

#include <cstdint>
#include <span>

#include "corpus/web/page.h"

namespace triax::corpus {

// A paragraph, heading, list item, table row or block of code.
struct Line {
  std::span<const Run> runs;
  uint32_t length = 0;
  uint32_t link_length = 0;
  TagKind kind = TagKind::container;  // of the block in which it starts
  bool ends_sentence = false;

  // Whether it is little but links.
  bool is_navigation() const;

  // Whether it names what follows: a heading, or a term that is then defined.
  bool is_title() const { return kind == TagKind::heading || kind == TagKind::definition; }

  // From 0 to 1: how far its letters count as signs of the main text.
  float worth() const;
};

// The line that starts `runs`, which is not empty.
Line first_line(const Page& page, std::span<const Run> runs);

template <typename Visit>
void for_each_line(const Page& page, Visit visit) {
  for (std::span<const Run> runs = page.runs; !runs.empty();) {
    const Line line = first_line(page, runs);
    visit(line);
    runs = runs.subspan(line.runs.size());
  }
}

}  // namespace triax::corpus
