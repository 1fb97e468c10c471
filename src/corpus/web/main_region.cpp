#include "corpus/web/main_region.h"

#include <algorithm>
#include <unordered_map>

#include "corpus/web/lines.h"

namespace triax::corpus {
namespace {

// In letters of prose.
constexpr float least_paragraph = 60;
constexpr float least_article = 200;
constexpr float longest_introduction = 500;  // to a list of links or to a discussion

// The search descends to a child that has this share of its parent's prose. The second share is
// enough when there is other evidence.
constexpr float dominant_share = 0.8F;
constexpr float supported_share = 0.5F;

// The letters of an element and its descendants, without those that are set aside.
struct Amount {
  float all = 0;
  float prose = 0;  // each by its line's worth
  float links = 0;  // in lines of navigation
  float headings = 0;
  float sentences = 0;  // in lines of full worth, other than code
  float comments = 0;

  void operator+=(const Amount& other) {
    all += other.all;
    prose += other.prose;
    links += other.links;
    headings += other.headings;
    sentences += other.sentences;
    comments += other.comments;
  }

  bool is_link_list() const { return links > 2 * prose; }
};

// The weight of an element's prose, when it competes with the rest of the page.
float trust_in(Role role) {
  if (role == Role::none || role == Role::content) return 1;
  if (role == Role::comments) return 0;  // they have a rule of their own
  if (role == Role::notice) return 0.01F;
  return role == Role::landmark ? 0.1F : 0.3F;
}

bool is_container(const Element& element) {
  return element.kind == TagKind::container || element.kind == TagKind::section ||
         element.kind == TagKind::cell;
}

bool is_text_block(const Element& element) {
  return element.kind == TagKind::paragraph || element.kind == TagKind::preformatted ||
         element.kind == TagKind::quote;
}

bool are_twins(const Element& a, const Element& b) {
  const bool tells = a.style != 0 || (a.kind != TagKind::container && a.kind != TagKind::cell);
  return tells && look_of(a) == look_of(b);
}

class RegionFinder {
 public:
  explicit RegionFinder(const Page& page)
      : page_(page), elements_(page.elements), aside_(elements_.size()) {}

  MainRegion find() {
    for (size_t i = 0; i < elements_.size(); ++i) {
      aside_[i] = elements_[i].role != Role::none && elements_[i].role != Role::content;
    }
    measure();
    article_ = find_article();
    restore_comments(restore_richest());
    restore_titles_and_quotes();
    measure();
    count_bodies();
    return region_under(find_root());
  }

 private:
  void measure() {
    amounts_.assign(elements_.size(), {});
    for_each_line(page_, [&](const Line& line) {
      const float worth = line.worth();
      for (const Run& run : line.runs) {
        const auto length = static_cast<float>(run.length);
        amounts_[run.element] += {.all = length,
                                  .prose = worth * length,
                                  .links = worth == 0 ? length : 0,
                                  .headings = line.kind == TagKind::heading ? length : 0,
                                  .sentences = worth == 1 && !run.is_preformatted ? length : 0};
      }
    });
    for (size_t i = elements_.size() - 1; i > 0; --i) {
      if (elements_[i].role == Role::comments) amounts_[i].comments = amounts_[i].all;
      if (!aside_[i]) amounts_[elements_[i].parent] += amounts_[i];
    }
  }

  // The innermost article or main element around the first headline, if it has a sentence, or 0.
  size_t find_article() const {
    const auto is_headline = [](const Element& element) {
      return (element.cues & bit_of(Cue::headline)) != 0;
    };
    const size_t headline = std::ranges::find_if(elements_, is_headline) - elements_.begin();
    size_t article = 0;
    for (size_t i = headline % elements_.size(); i != 0; i = elements_[i].parent) {
      const bool is_marked =
          elements_[i].role == Role::content || (elements_[i].cues & bit_of(Cue::article_tag)) != 0;
      if (article != 0 && aside_[i]) return 0;
      if (article == 0 && is_marked && amounts_[i].sentences >= least_paragraph) article = i;
    }
    return aside_[article] ? 0 : article;
  }

  bool is_within(size_t inner, size_t outer) const {
    return inner >= outer && inner < elements_[outer].end;
  }

  // Hints mislead: the wrapper of a whole page may be called "sidebar-layout", and each entry of a
  // list "teaser". So boilerplate of one class counts as content again, with its ancestors, if it
  // has far more prose than the rest of the page, unless it lies beside the article. Gives the
  // larger of the two amounts of prose.
  float restore_richest() {
    std::vector<float> trust(elements_.size(), 1);
    std::unordered_map<uint16_t, float> prose_by_style;
    size_t best = 0;
    float most = amounts_[0].prose;
    for (size_t i = 1; i < elements_.size(); ++i) {
      trust[i] = std::min(trust[elements_[i].parent], trust_in(elements_[i].role));
      if (!aside_[i] || !is_within(i, article_)) continue;
      float prose = trust[i] * amounts_[i].prose;
      if (elements_[i].style != 0) prose = prose_by_style[elements_[i].style] += prose;
      if (prose <= most) continue;
      most = prose;
      best = i;
    }
    if (best == 0) return most;
    std::vector<bool> leads_to_best(elements_.size());
    for (size_t i = elements_.size() - 1; i > 0; --i) {
      const bool same_style =
          elements_[i].style != 0 && elements_[i].style == elements_[best].style;
      const bool is_best = i == best || (same_style && aside_[i] && trust[i] >= trust[best]);
      if (!is_best && !leads_to_best[i]) continue;
      aside_[i] = false;
      leads_to_best[elements_[i].parent] = true;
    }
    return most / trust[best];
  }

  // Comments are the content in a forum, and wherever there is little else.
  void restore_comments(float article) {
    float comments = 0;
    for (size_t i = 1; i < elements_.size(); ++i) {
      if (elements_[i].role == Role::comments) comments += amounts_[i].prose;
    }
    const bool little_else = article < least_article
                                 ? comments > article
                                 : article < longest_introduction && comments > 4 * article;
    if (!page_.metadata.is_thread() && !little_else) return;
    for (size_t i = 1; i < elements_.size(); ++i) {
      if (elements_[i].role == Role::comments) aside_[i] = false;
    }
  }

  // A header with nothing but headings, and a "social" box with nothing but a quoted message.
  void restore_titles_and_quotes() {
    for (size_t i = 1; i < elements_.size(); ++i) {
      const Amount& amount = amounts_[i];
      if (elements_[i].role == Role::header && amount.headings == amount.all) aside_[i] = false;
      const size_t parent = elements_[i].parent;
      if (elements_[i].kind == TagKind::quote && elements_[parent].role == Role::boilerplate &&
          amount.all == amounts_[parent].all) {
        aside_[parent] = false;
      }
    }
  }

  // The page's body is the container with a class that has the most prose of its own. In a thread
  // every post has such a body, however the posts are wrapped.
  void count_bodies() {
    std::vector<float> own(elements_.size());
    size_t body = 0;
    for (size_t i = elements_.size() - 1; i > 0; --i) {
      if (aside_[i]) continue;
      const Element& element = elements_[i];
      const bool has_look = element.style != 0 && is_container(element);
      own[i] += amounts_[i].prose;
      own[element.parent] += (has_look ? 0 : own[i]) - amounts_[i].prose;
      if (has_look && (body == 0 || own[i] > own[body])) body = i;
    }
    bodies_.assign(elements_.size(), 0);
    if (body == 0) return;
    for (size_t i = elements_.size() - 1; i > 0; --i) {
      bodies_[i] += look_of(elements_[i]) == look_of(elements_[body]) && own[i] >= 1;
      if (!aside_[i]) bodies_[elements_[i].parent] += bodies_[i];
    }
  }

  template <typename Visit>
  void for_each_child(size_t parent, Visit visit) const {
    for (size_t i = parent + 1; i < elements_[parent].end; i = elements_[i].end) {
      if (!aside_[i]) visit(i);
    }
  }

  // Whether the text of `child` goes on in siblings of the same template, or in paragraphs right
  // under its parent.
  bool continues_in_siblings(size_t child) const {
    const size_t parent = elements_[child].parent;
    float twins = 0;
    float paragraphs = amounts_[parent].prose;
    bool has_titled_twin = false;
    for_each_child(parent, [&](size_t i) {
      const Amount& amount = amounts_[i];
      if (i == child || !is_text_block(elements_[i])) paragraphs -= amount.prose;
      if (i == child || !are_twins(elements_[i], elements_[child])) return;
      twins += amount.prose;
      has_titled_twin |= amount.headings > 0 && amount.all > amount.headings + amount.links &&
                         amounts_[child].headings > 0;
    });
    return has_titled_twin || std::max(twins, paragraphs) >= least_paragraph;
  }

  // Whether going down to `child` would lose posts of a thread, or the list that it introduces.
  bool omits_entries(size_t child) const {
    const size_t parent = elements_[child].parent;
    const bool introduces_links = elements_[parent].role == Role::content &&
                                  amounts_[parent].is_link_list() &&
                                  amounts_[child].prose < longest_introduction;
    return introduces_links || amounts_[parent].comments > amounts_[child].comments ||
           (bodies_[child] > 0 && bodies_[parent] > bodies_[child]);
  }

  // The child that holds all the main text of `parent`, or 0.
  size_t dominant_child(size_t parent) const {
    size_t best = 0;
    for_each_child(parent, [&](size_t i) {
      if (best == 0 || amounts_[i].prose > amounts_[best].prose) best = i;
    });
    if (best == 0 || continues_in_siblings(best) || omits_entries(best)) return 0;
    const Amount& whole = amounts_[parent];
    const Amount& part = amounts_[best];
    const bool rest_is_navigation = whole.links - part.links > whole.prose - part.prose;
    const bool is_marked = elements_[best].role == Role::content;
    const float share = is_marked || rest_is_navigation ? supported_share : dominant_share;
    return part.prose > share * whole.prose && part.sentences >= least_paragraph ? best : 0;
  }

  // The innermost container that has nearly all the prose.
  size_t find_root() const {
    size_t root = 0;
    for (size_t i = dominant_child(0); i != 0; i = dominant_child(i)) {
      if (is_container(elements_[i])) root = i;
    }
    return is_within(root, article_) || is_within(article_, root) ? root : article_;
  }

  // A list is kept whole if it is mostly not links, or if it is much of what a marked root has.
  bool keeps_links(size_t list, size_t root) const {
    const Amount& amount = amounts_[list];
    const bool is_marked =
        elements_[root].role == Role::content || elements_[root].kind == TagKind::section;
    return amount.prose >= amount.links || (is_marked && amount.links > amounts_[root].prose / 2);
  }

  MainRegion region_under(size_t root) const {
    MainRegion region(elements_.size());
    region[root].keep = amounts_[root].is_link_list() ? Keep::everything : Keep::prose;
    for (uint32_t i = 1; i < elements_.size(); ++i) {
      const Verdict& outer = region[elements_[i].parent];
      region[i].is_beside_article = !is_within(i, article_);
      region[i].aside = aside_[i] ? i : outer.aside;
      if (aside_[i] || i == root) continue;
      Keep& keep = region[i].keep = outer.keep;
      // A table with sentences in it may be the layout of the page, menu and all.
      const bool is_data =
          elements_[i].kind == TagKind::table && amounts_[i].sentences < amounts_[i].prose / 2;
      const bool is_list = elements_[i].kind == TagKind::list || is_data;
      if (is_list && keep == Keep::prose && keeps_links(i, root)) keep = Keep::everything;
    }
    return region;
  }

  const Page& page_;
  const std::vector<Element>& elements_;
  size_t article_ = 0;
  // These three are by element.
  std::vector<bool> aside_;
  std::vector<Amount> amounts_;
  std::vector<uint32_t> bodies_;
};

}  // namespace

MainRegion find_main_region(const Page& page) { return RegionFinder(page).find(); }

}  // namespace triax::corpus
