// A page's lines with the rules' verdict on each, and their text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "corpus/web/lines.h"
#include "corpus/web/main_region.h"

namespace triax::corpus {

struct ChosenLines {
  // `html` is valid UTF-8, and outlives this.
  explicit ChosenLines(std::string_view html);
  ChosenLines(const ChosenLines&) = delete;
  ChosenLines& operator=(const ChosenLines&) = delete;

  // Whether the model skips it: boilerplate that is an entry of a menu, as half of all lines are,
  // or a notice on cookies, or that lies beside a marked article.
  bool is_plain_boilerplate(size_t line) const;

  // With a line feed after it, unless it is blank.
  void append_text(const Line& line, std::string& text) const;

  Page page;  // without the boilerplate within lines
  MainRegion region;
  std::vector<Line> lines;
  std::vector<bool> kept;  // by line
};

}  // namespace triax::corpus
