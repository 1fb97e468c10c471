// Adds text to a page as a browser shows it: references decoded and white space collapsed.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "corpus/web/page.h"

namespace triax::corpus {

class RunWriter {
 public:
  // Once the page has `run_limit` runs, all further text joins the last.
  RunWriter(Page& page, size_t run_limit) : page_(page), run_limit_(run_limit) {}

  void separate(Gap gap) { gap_ = std::max(gap_, gap); }

  // Of `place`, the element and the flags are read.
  void write(std::string_view html_text, const Run& place);

 private:
  void write_collapsed(std::string_view text, const Run& place);
  void write_preformatted(std::string_view text, const Run& place);
  void append(std::string_view text, const Run& place);

  Page& page_;
  size_t run_limit_;
  Gap gap_ = Gap::line;
  std::string decoded_;
};

std::string_view text_of_gap(Gap gap);

}  // namespace triax::corpus
