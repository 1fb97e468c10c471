// A parsed web page, reduced to what choosing its main text needs: the text, in runs, and the tree
// of the elements that hold them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/web/page_metadata.h"

namespace triax::corpus {

// Blocks with text in them, and inline elements that have a role as well.
struct Element {
  Cues cues = 0;
  uint32_t parent = 0;
  uint32_t end = 0;  // the element's descendants come right after it, up to this index
  uint16_t style = 0;
  uint8_t tag_id = 0;
  TagKind kind = TagKind::container;
  Role role = Role::none;
  uint8_t column = 0;  // of a cell
};

// Posts, sections and rows that are made from one template have the same look.
inline uint32_t look_of(const Element& element) { return element.style << 8 | element.tag_id; }

// What separates a run from the one before. Of several, the largest counts.
enum class Gap : uint8_t { none, space, cell, line };

// Text of one element within one line. Outside preformatted text, white space is collapsed.
struct Run {
  uint32_t start = 0;  // in Page::text
  uint32_t size = 0;
  uint32_t element = 0;
  uint32_t length = 0;  // in letters; an ideograph counts as several
  Gap gap = Gap::none;
  // In a table of data, the columns that the gap crosses. Elsewhere, a line's indentation.
  uint8_t width = 0;
  bool is_link : 1 = false;
  bool is_code : 1 = false;
  bool is_preformatted : 1 = false;
  bool is_in_table : 1 = false;  // of data
};

struct Page {
  std::string text;
  std::vector<Element> elements;  // in document order; the first is the root
  std::vector<Run> runs;
  PageMetadata metadata;

  std::string_view text_of(const Run& run) const {
    return std::string_view(text).substr(run.start, run.size);
  }
};

// `html` is valid UTF-8, shorter than 1 GiB, and outlives the page.
Page parse_page(std::string_view html);

std::string_view text_of_gap(Gap gap);

}  // namespace triax::corpus
