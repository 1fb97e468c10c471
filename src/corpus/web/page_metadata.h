// What a page says about itself: its title, its summary and its kind.
#pragma once

#include <string_view>

#include "corpus/web/element_roles.h"

namespace triax::corpus {

// The views are of the page's markup.
class PageMetadata {
 public:
  // `around` has the cues of the element and of its ancestors.
  void note_tag(const Tag& tag, const Attributes& attributes, Cues around);
  void note_title(std::string_view text);
  void note_schema(std::string_view json);  // JSON-LD

  bool is_thread() const { return declares_thread_ || (suggests_thread_ && !is_article); }

  std::string_view title;
  std::string_view description;
  bool is_article = false;
  bool is_product = false;
  bool is_listing = false;

 private:
  void note_type(std::string_view type);

  bool declares_thread_ = false;
  bool suggests_thread_ = false;
};

}  // namespace triax::corpus
