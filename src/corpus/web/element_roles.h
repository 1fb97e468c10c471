// What an element's tag and attributes say that it is for. These are hints, and often wrong.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "corpus/web/html_tags.h"

namespace triax::corpus {

// Where hints disagree, the later role wins.
enum class Role : uint8_t {
  none,
  header,       // a title with its byline, or the site's banner
  boilerplate,  // by class or id: menus, advertisements, captions, related stories
  comments,
  content,
  notice,    // on cookies
  landmark,  // boilerplate by tag or ARIA role, such as nav
  hidden,
};

// Finer than a role: a group of words in class names and ids, or of tags.
// clang-format off
enum class Cue : uint8_t {
  none, header, menu, footer, sidebar, advertisement, related, sharing, signup, notice, overlay,
  byline, caption, gallery, control, breadcrumb, small_print, comments, subject, body, note, forum,
  thread, code, product, listing, review, folding, description, lead, widget, form, narrow_screen,
  main_tag, article_tag, nav_tag, aside_tag, header_tag, footer_tag, form_tag, figure_tag, quote_tag,
  list_tag, table_tag, header_cell, headline, hidden,
  state,  // what follows it describes the element ("has-sidebar") and does not say what it is
};
// clang-format on

using Cues = uint64_t;

constexpr Cues bit_of(Cue cue) { return Cues{1} << static_cast<int>(cue); }

struct ElementHints {
  Role role = Role::none;
  uint16_t style = 0;  // a hash of the first class, or 0 without one
  Cues cues = 0;
};

// For one page, whose markup outlives it.
class HintReader {
 public:
  ElementHints read(const Tag& tag, const Attributes& attributes);

 private:
  // A page repeats the same few lists of classes.
  std::array<std::pair<std::string_view, ElementHints>, 256> by_classes_{};
};

// Whatever its classes say.
bool is_hidden(const Attributes& attributes);

}  // namespace triax::corpus
