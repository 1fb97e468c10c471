#include "corpus/web/html_tags.h"

#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr std::pair<TagKind, std::string_view> tags_by_kind[] = {
    {TagKind::phrase,
     "abbr audio b big button canvas cite del em font i iframe ins label mark math noscript object "
     "q s select small span strong sub sup template time u video"},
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

}  // namespace triax::corpus
