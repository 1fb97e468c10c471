#include "corpus/web/element_roles.h"

#include "base/hash.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr std::pair<Cue, std::string_view> cue_words[] = {
    {Cue::state, "category has is no not tag with without"},
    {Cue::header, "header masthead"},
    // From here to the comments, the words mark boilerplate.
    {Cue::menu, "dropdown megamenu menu nav navbar navigation skip submenu toolbar topbar"},
    {Cue::footer, "copyright foot footer"},
    {Cue::sidebar, "rail sidebar toc"},
    {Cue::advertisement,
     "ad ads advert advertisement advertising banner promo promotion sponsor sponsored"},
    {Cue::related,
     "popular recirc recommendation recommendations recommended related teaser trending"},
    {Cue::sharing, "share sharebar shares sharing social"},
    {Cue::signup, "cta login newsletter paywall respond signin signup subscribe subscription"},
    {Cue::notice, "consent cookie cookies gdpr"},
    {Cue::overlay, "modal overlay popup tooltip"},
    {Cue::byline, "author bio byline date dateline meta metadata signature tags timestamp"},
    {Cue::caption, "attribution caption captions credit credits"},
    {Cue::gallery, "carousel gallery slideshow"},
    {Cue::control,
     "btn button buttons editsection headerlink lineno linenos pager pagination print rating"},
    {Cue::breadcrumb, "breadcrumb breadcrumbs"},
    {Cue::small_print, "disclaimer disclosure nocontent noprint"},
    {Cue::comments, "comment commentlist comments"},
    // A subject followed by a body word, as in "post-content", names the text itself.
    {Cue::subject, "article blog entry news post story"},
    {Cue::body, "body content text"},
    {Cue::note, "admonition footnote footnotes"},  // often in an aside, but part of the text
    {Cue::forum, "forum forums showthread viewthread viewtopic"},
    {Cue::thread, "answer answers discussion message question reply thread topic"},
    {Cue::code, "code codeblock monospace sourcecode syntax"},
    {Cue::product, "cart price product products shop"},
    {Cue::listing, "card cards collection excerpt grid listing results tile"},
    {Cue::review, "review reviews testimonial testimonials"},
    {Cue::folding, "accordion collapse faq faqs tab tabs toggle"},
    {Cue::description,
     "description details editor feature features markdown prose rich richtext rte spec specs "
     "wysiwyg"},
    {Cue::lead, "hero intro lead standfirst subtitle summary"},
    {Cue::widget, "latest more next prev recent slide slider swiper widget"},
    {Cue::form, "contact facet facets filter filters form search sort"},
    {Cue::narrow_screen, "drawer mobile offcanvas"},
};

constexpr std::pair<Cue, std::string_view> tag_cues[] = {
    {Cue::main_tag, "main"},
    {Cue::article_tag, "article"},
    {Cue::nav_tag, "nav"},
    {Cue::aside_tag, "aside"},
    {Cue::header_tag, "header"},
    {Cue::footer_tag, "footer"},
    {Cue::form_tag, "form"},
    {Cue::figure_tag, "figure"},
    {Cue::quote_tag, "blockquote"},
    {Cue::list_tag, "dl ol ul"},
    {Cue::table_tag, "table"},
    {Cue::header_cell, "th thead"},
    {Cue::folding, "details"},
    {Cue::caption, "figcaption"},
    {Cue::control, "button label select"},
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

std::array<ElementHints, 256> hints_by_tag_id() {
  std::array<ElementHints, 256> hints{};
  for (const auto& row : tag_roles) {
    for_each_listed(row.second,
                    [&](std::string_view name) { hints[find_tag(name).id].role = row.first; });
  }
  for (const auto& row : tag_cues) {
    for_each_listed(row.second, [&](std::string_view name) {
      hints[find_tag(name).id].cues = bit_of(row.first);
    });
  }
  return hints;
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

Role role_of_name(std::string_view name, Cues& found) {
  static const auto cues = table_of_words(cue_words);
  Role role = Role::none;
  bool names_text = false;
  for (Cue previous = Cue::none; !name.empty();) {
    const Cue cue = cues[take_name_word(name)];
    if (cue == Cue::state) break;
    found |= bit_of(cue);
    if (cue == Cue::notice) return Role::notice;
    if (cue == Cue::header) role = std::max(role, Role::header);
    if (cue > Cue::header && cue < Cue::comments) role = Role::boilerplate;
    if (cue == Cue::comments && role != Role::boilerplate) role = Role::comments;
    names_text = cue == Cue::note || (previous == Cue::subject && cue == Cue::body);
    previous = cue;
  }
  return role == Role::none && names_text ? Role::content : role;
}

ElementHints read_classes(std::string_view classes) {
  ElementHints hints;
  while (!classes.empty()) {
    const size_t end = std::ranges::find_if(classes, is_html_space) - classes.begin();
    const std::string_view name = classes.substr(0, end);
    classes.remove_prefix(std::min(end + 1, classes.size()));
    if (name.empty()) continue;
    if (hints.style == 0) hints.style = folded_hash(name) >> 16 | 1;
    const bool hides = std::ranges::count(hiding_classes, name) > 0;
    hints.role = std::max(hints.role, hides ? Role::hidden : role_of_name(name, hints.cues));
  }
  return hints;
}

// Manuals make the ids of sections from their titles, which may be "Comments" or "Cookies".
bool id_may_be_title(const Tag& tag, std::string_view classes) {
  if (tag.kind == TagKind::section) return classes.empty() || classes == "section";
  return tag.kind == TagKind::heading || tag.kind == TagKind::definition ||
         tag.kind == TagKind::link || classes.starts_with("sect");
}

}  // namespace

bool is_hidden(const Attributes& attributes) {
  if (!attributes.hidden.empty() && attributes.hidden != "until-found") return true;
  if (attributes.style.empty()) return false;
  return sets_style(attributes.style, "display", "none") ||
         sets_style(attributes.style, "visibility", "hidden");
}

ElementHints HintReader::read(const Tag& tag, const Attributes& attributes) {
  static const auto by_aria_role = table_of_words(aria_roles);
  static const auto by_tag_id = hints_by_tag_id();
  ElementHints hints;
  if (!attributes.classes.empty()) {
    auto& [classes, known] = by_classes_[hash_bytes(attributes.classes) % by_classes_.size()];
    if (classes != attributes.classes) known = read_classes(classes = attributes.classes);
    hints = known;
  }
  hints.role = std::max(hints.role, by_tag_id[tag.id].role);
  hints.cues |= tag.name == "h1" ? bit_of(Cue::headline) : by_tag_id[tag.id].cues;
  if (!attributes.role.empty()) hints.role = std::max(hints.role, by_aria_role[attributes.role]);
  if (attributes.itemprop == "articleBody") hints.role = std::max(hints.role, Role::content);
  if (is_hidden(attributes)) hints.role = Role::hidden;
  if (!attributes.id.empty() && !id_may_be_title(tag, attributes.classes)) {
    hints.role = std::max(hints.role, role_of_name(attributes.id, hints.cues));
  }
  // Headings and the first row of a table are called "header" in another sense.
  const bool is_titling = tag.kind == TagKind::heading || tag.kind >= TagKind::row_group;
  if (hints.role == Role::header && is_titling) hints.role = Role::none;
  if (hints.role == Role::hidden) hints.cues |= bit_of(Cue::hidden);
  hints.cues &= ~bit_of(Cue::none);
  return hints;
}

}  // namespace triax::corpus
