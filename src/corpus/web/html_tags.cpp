#include "corpus/web/html_tags.h"

#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr std::pair<TagKind, std::string_view> tags_by_kind[] = {
    {TagKind::phrase,
     "audio button canvas iframe label noscript object select span template time video"},
    {TagKind::formatting, "abbr b big cite del em font i ins mark q s small strong u"},
    {TagKind::formula, "math sub sup"},
    {TagKind::link, "a"},
    {TagKind::code, "code kbd samp tt var"},
    {TagKind::foreign, "svg"},
    {TagKind::unread, "annotation annotation-xml datalist rp rt"},
    {TagKind::empty, "area base col embed frame img input link meta param source track wbr"},
    {TagKind::raw, "noembed script style textarea title"},
    {TagKind::root, "body head html"},
    {TagKind::line_break, "br hr"},
    {TagKind::container,
     "address aside caption center details dialog div fieldset figcaption figure footer form "
     "header hgroup legend main nav summary"},
    {TagKind::section, "article section"},
    {TagKind::paragraph, "p"},
    {TagKind::heading, "h1 h2 h3 h4 h5 h6"},
    {TagKind::preformatted, "listing plaintext pre xmp"},
    {TagKind::quote, "blockquote"},
    {TagKind::list, "dir dl menu ol ul"},
    {TagKind::item, "li"},
    {TagKind::definition, "dd dt"},
    {TagKind::table, "table"},
    {TagKind::row_group, "tbody tfoot thead"},
    {TagKind::row, "tr"},
    {TagKind::cell, "td th"},
};

// Unknown names share the ids from here up, by their hash.
constexpr uint8_t first_unknown_id = 128;

WordTable<Tag> known_tags() {
  WordTable<Tag> table;
  uint8_t id = 0;
  for (const auto& row : tags_by_kind) {
    // Any heading's end tag closes any heading.
    const bool share_id = row.first == TagKind::heading;
    id += share_id;
    for_each_listed(row.second, [&](std::string_view name) {
      id += !share_id;
      table.add(name, {name, row.first, id});
    });
  }
  return table;
}

}  // namespace

Tag find_tag(std::string_view name) {
  static const WordTable<Tag> table = known_tags();
  Tag tag = table[name];
  if (tag.name.empty()) tag.id = first_unknown_id | folded_hash(name) >> 25;
  return tag;
}

Attributes read_attributes(HtmlLexer& lexer) {
  using A = Attributes;
  using Member = std::string_view A::*;
  // clang-format off
  static constexpr std::pair<std::string_view, Member> members[] = {
      {"class", &A::classes}, {"id", &A::id}, {"role", &A::role}, {"style", &A::style},
      {"hidden", &A::hidden}, {"itemprop", &A::itemprop}, {"itemtype", &A::itemtype},
      {"href", &A::href}, {"src", &A::src}, {"alt", &A::alt}, {"alttext", &A::alttext},
      {"type", &A::type}, {"encoding", &A::encoding}, {"rel", &A::rel}, {"name", &A::name},
      {"property", &A::name}, {"content", &A::content}, {"colspan", &A::colspan},
      {"rowspan", &A::rowspan}};
  // clang-format on
  static const WordTable<Member> table = [] {
    WordTable<Member> by_name;
    for (const auto& [name, member] : members) by_name.add(name, member);
    return by_name;
  }();
  Attributes attributes;
  for (HtmlAttribute next; lexer.next_attribute(next);) {
    const Member member = next.name.size() <= 8 ? table[next.name] : nullptr;
    if (member == nullptr) continue;
    const bool is_flag = member == &A::hidden || member == &A::href;
    attributes.*member = next.value.empty() && is_flag ? next.name : next.value;
  }
  return attributes;
}

bool sets_style(std::string_view style, std::string_view property, std::string_view value) {
  const size_t found = find_folded(style, property);
  if (found == std::string_view::npos) return false;
  const size_t start = style.find_first_not_of(": ", found + property.size());
  return start != std::string_view::npos && style.substr(start).starts_with(value);
}

}  // namespace triax::corpus
