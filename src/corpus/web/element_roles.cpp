// What an element's tag and attributes say that it is for. These are hints, and often wrong.
#include "corpus/web/ascii.h"
#include "corpus/web/html_tags.h"

namespace triax::corpus {
namespace {

// What a word means as part of a class name or id.
enum class Cue : uint8_t {
  none,
  state,
  header,
  boilerplate,
  comments,
  subject,
  body,
  thread,
  note
};

constexpr std::pair<Cue, std::string_view> cue_words[] = {
    // After these, a name describes the element ("has-sidebar") and does not say what it is.
    {Cue::state, "category has is no not tag with without"},
    {Cue::header, "header masthead"},
    {Cue::boilerplate,
     "ad ads adsense advert advertisement advertising attribution author banner bio breadcrumb "
     "breadcrumbs btn button buttons byline caption captions carousel consent cookie cookies "
     "copyright credit credits cta date dateline disclaimer disclosure dropdown editsection foot "
     "footer gallery gdpr headerlink lineno linenos login menu meta metadata modal nav navbar "
     "navbox navfooter navheader navigation newsletter nocontent noprint overlay pager pagination "
     "paywall popular popup print promo promotion rail rating recirc recommendation "
     "recommendations recommended related relatedposts respond share sharebar shares sharing "
     "sidebar signature signin signup skip slideshow social sponsor sponsored subscribe "
     "subscription tags teaser timestamp toc toolbar tooltip topbar trending"},
    {Cue::comments, "comment commentlist comments"},
    // A subject followed by a body word, as in "post-content", names the text itself.
    {Cue::subject, "article blog entry news post story"},
    {Cue::body, "body content text"},
    {Cue::thread, "forum forums showthread viewthread viewtopic"},
    {Cue::note, "admonition footnote footnotes"},  // often in an aside, but part of the text
};

constexpr std::pair<Role, std::string_view> tag_roles[] = {
    {Role::header, "header"},
    {Role::boilerplate, "aside"},
    {Role::content, "main"},
    {Role::landmark, "button dialog figcaption footer label nav select"},
    {Role::hidden, "audio canvas iframe noscript object template video"},
};

constexpr std::pair<Role, std::string_view> aria_roles[] = {
    {Role::content, "main"},
    {Role::landmark,
     "alertdialog banner button complementary contentinfo dialog menu menubar navigation search "
     "toolbar tooltip"},
};

constexpr std::string_view hiding_classes[] = {"hidden", "sr-only", "screen-reader-text",
                                               "visually-hidden", "visuallyhidden"};

template <typename Value, size_t rows>
WordTable<Value> table_of_words(const std::pair<Value, std::string_view> (&lists)[rows]) {
  WordTable<Value> table;
  for (const auto& row : lists) {
    for_each_listed(row.second, [&](std::string_view word) { table.add(word, row.first); });
  }
  return table;
}

// Removes the first word from a name such as "site-nav", "site_nav2" or "siteNav".
std::string_view take_name_word(std::string_view& name) {
  size_t start = 0;
  while (start < name.size() && !is_ascii_letter(name[start])) ++start;
  size_t end = start;
  while (end < name.size() && is_ascii_upper(name[end])) ++end;
  while (end < name.size() && name[end] >= 'a' && name[end] <= 'z') ++end;
  const std::string_view word = name.substr(start, end - start);
  name.remove_prefix(end);
  return word;
}

Role role_of_name(std::string_view name, bool& marks_thread) {
  static const auto cues = table_of_words(cue_words);
  Role role = Role::none;
  bool names_text = false;
  for (Cue previous = Cue::none; !name.empty();) {
    const Cue cue = cues[take_name_word(name)];
    if (cue == Cue::state) break;
    if (cue == Cue::header) role = std::max(role, Role::header);
    if (cue == Cue::boilerplate) role = Role::boilerplate;
    if (cue == Cue::comments && role != Role::boilerplate) role = Role::comments;
    marks_thread |= cue == Cue::thread;
    names_text = cue == Cue::note || (previous == Cue::subject && cue == Cue::body);
    previous = cue;
  }
  return role == Role::none && names_text ? Role::content : role;
}

void read_classes(std::string_view classes, ElementHints& hints) {
  while (!classes.empty()) {
    const size_t end = std::ranges::find_if(classes, is_html_space) - classes.begin();
    const std::string_view name = classes.substr(0, end);
    classes.remove_prefix(std::min(end + 1, classes.size()));
    if (name.empty()) continue;
    if (hints.style == 0) hints.style = folded_hash(name) >> 16 | 1;
    const bool hides = std::ranges::count(hiding_classes, name) > 0;
    hints.role =
        std::max(hints.role, hides ? Role::hidden : role_of_name(name, hints.marks_thread));
  }
}

bool style_hides(std::string_view style) {
  const auto sets = [&](std::string_view property, std::string_view value) {
    const size_t found = find_folded(style, property);
    if (found == std::string_view::npos) return false;
    const size_t start = style.find_first_not_of(": ", found + property.size());
    return start != std::string_view::npos && style.substr(start).starts_with(value);
  };
  return sets("display", "none") || sets("visibility", "hidden");
}

// Manuals make the ids of sections from their titles, which may be "Comments" or "Cookies".
bool id_may_be_title(const Tag& tag, std::string_view classes) {
  if (tag.kind == TagKind::section) return classes.empty() || classes == "section";
  return tag.kind == TagKind::heading || tag.kind == TagKind::definition ||
         tag.kind == TagKind::link || classes.starts_with("sect");
}

Role role_of_attribute(const HtmlAttribute& attribute) {
  static const auto by_aria_role = table_of_words(aria_roles);
  const auto& [name, value] = attribute;
  if (equals_folded(name, "role")) return by_aria_role[value];
  if (equals_folded(name, "style")) return style_hides(value) ? Role::hidden : Role::none;
  if (equals_folded(name, "hidden")) return value == "until-found" ? Role::none : Role::hidden;
  if (equals_folded(name, "itemprop") && value == "articleBody") return Role::content;
  return Role::none;
}

}  // namespace

ElementHints read_hints(const Tag& tag, HtmlLexer& lexer) {
  static const auto by_tag = table_of_words(tag_roles);
  ElementHints hints{.role = by_tag[tag.name]};
  std::string_view classes;
  std::string_view id;
  bool declares_thread = false;
  for (HtmlAttribute attribute; lexer.next_attribute(attribute);) {
    if (equals_folded(attribute.name, "class")) classes = attribute.value;
    if (equals_folded(attribute.name, "id")) id = attribute.value;
    hints.has_target |= equals_folded(attribute.name, "href");
    declares_thread |= equals_folded(attribute.name, "itemtype") &&
                       attribute.value.ends_with("/DiscussionForumPosting");
    hints.role = std::max(hints.role, role_of_attribute(attribute));
  }
  read_classes(classes, hints);
  if (!id_may_be_title(tag, classes)) {
    hints.role = std::max(hints.role, role_of_name(id, hints.marks_thread));
  }
  // Any page may have a box that links to a forum: only the body's own names count.
  hints.marks_thread = declares_thread || (hints.marks_thread && tag.kind == TagKind::root);
  // Headings and the first row of a table are called "header" in another sense.
  const bool is_titling = tag.kind == TagKind::heading || tag.kind >= TagKind::row_group;
  if (hints.role == Role::header && is_titling) hints.role = Role::none;
  return hints;
}

}  // namespace triax::corpus
