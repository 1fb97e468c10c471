#include "corpus/web/page_metadata.h"

#include <algorithm>

#include "base/text_tools.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return find_folded(text, part) != std::string_view::npos;
  });
}

bool leads_to_forum(std::string_view url) {
  return mentions(url,
                  {"/forum", "/thread", "/questions/", "showthread", "viewtopic", "/discussion"});
}

}  // namespace

void PageMetadata::note_tag(const Tag& tag, const Attributes& attributes, Cues around) {
  if (!attributes.itemtype.empty())
    note_type(attributes.itemtype.substr(attributes.itemtype.rfind('/') + 1));
  // Any page may have a box that links to a forum, so only some places count.
  if (tag.kind == TagKind::root) declares_thread_ |= (around & bit_of(Cue::forum)) != 0;
  if (tag.name == "h1") {
    const bool in_thread = (around & (bit_of(Cue::forum) | bit_of(Cue::thread))) != 0;
    suggests_thread_ |= in_thread && (around & bit_of(Cue::article_tag)) == 0;
  }
  if ((around & bit_of(Cue::breadcrumb)) != 0 || attributes.rel == "canonical") {
    suggests_thread_ |= leads_to_forum(attributes.href);
  }
  if (tag.name != "meta") return;
  if (attributes.name == "description" || attributes.name == "og:description")
    description = attributes.content;
  if (attributes.name == "og:type") note_type(attributes.content);
  if (attributes.name == "generator") {
    declares_thread_ |= mentions(attributes.content, {"forum", "discourse", "phpbb", "vbulletin"});
  }
}

// The site's name follows the page's, as in "Leeks keep bolting - Allotment Forum".
void PageMetadata::note_title(std::string_view text) {
  if (!title.empty()) return;
  title = strip(text);
  const size_t mark = title.find_last_of("-|:\x93\x94");  // the last two end the long dashes
  const std::string site =
      ascii_lowered(title.substr(mark == std::string_view::npos ? title.size() : mark));
  suggests_thread_ |=
      site.ends_with("forum") || site.ends_with("forums") || site.ends_with("message board");
}

void PageMetadata::note_schema(std::string_view json) {
  constexpr std::string_view key = R"("@type")";
  for (size_t at = 0; (at = json.find(key)) != std::string_view::npos;) {
    json.remove_prefix(at + key.size());
    json.remove_prefix(json.find('"') + 1);
    note_type(json.substr(0, json.find('"')));
  }
}

void PageMetadata::note_type(std::string_view type) {
  declares_thread_ |= type == "DiscussionForumPosting" || type == "QAPage";
  is_article |= type == "article" || type.ends_with("Article") || type == "BlogPosting";
  is_product |= equals_folded(type, "product");
  is_listing |= type == "CollectionPage" || type == "ItemList";
}

}  // namespace triax::corpus
