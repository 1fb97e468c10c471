// Adds text to a page as a browser shows it, with white space collapsed.
#pragma once

#include <string_view>

#include "corpus/web/page.h"

namespace triax::corpus {

class RunWriter {
 public:
  // Once the page has `run_limit` runs, all further text joins the last.
  RunWriter(Page& page, size_t run_limit) : page_(page), run_limit_(run_limit) {}

  void separate(Gap gap);

  // Between two inline elements that a style sheet may set apart, such as the cells of a grid. It
  // becomes a space where two numbers or names would otherwise join.
  void separate_boxes() { between_boxes_ = true; }

  // A digit after a formula would change it.
  void end_formula() { after_formula_ = true; }
  bool follows_formula() const { return after_formula_; }

  // The end of the text that the next will touch, if any.
  std::string_view touched_text() const {
    return gap_ == Gap::none ? page_.text : std::string_view();
  }

  // Of `place`, the element and the flags are read.
  void write_collapsed(std::string_view text, const Run& place);
  void write_preformatted(std::string_view text, const Run& place);

 private:
  bool would_join(std::string_view next) const;
  void append(std::string_view text, const Run& place);

  Page& page_;
  size_t run_limit_;
  Gap gap_ = Gap::line;
  size_t spaces_ = 0;      // that a browser shows for the gap, whose no-break spaces all count
  bool collapses_ = true;  // whether the next plain space is not shown
  bool between_boxes_ = false;
  bool after_formula_ = false;
};

}  // namespace triax::corpus
