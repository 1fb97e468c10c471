#include "web/main_region.h"

#include <algorithm>

#include "web/page_lines.h"

namespace triax {
namespace {

// In letters of prose: less than this is no article.
constexpr float least_article = 200;
constexpr float least_paragraph = 60;

// How much the prose in furniture counts against that outside it.
constexpr float furniture_discount = 0.3F;
constexpr float landmark_discount = 0.1F;

// An element stands for its parent if it has this share of the parent's prose.
constexpr float dominant_share = 0.8F;
constexpr float marked_share = 0.5F;  // the same, for one that is marked as content

// The text of an element and its descendants, without those that are set aside.
struct Amount {
  float prose = 0;
  float links = 0;     // in lines of navigation
  float headings = 0;  // all their letters
  float length = 0;

  void operator+=(const Amount& other) {
    prose += other.prose;
    links += other.links;
    headings += other.headings;
    length += other.length;
  }
};

class RegionFinder {
 public:
  explicit RegionFinder(const Page& page)
      : page_(page), elements_(page.elements), aside_(elements_.size()) {}

  MainRegion find() {
    for (size_t i = 0; i < elements_.size(); ++i) {
      aside_[i] = elements_[i].role != Role::none && elements_[i].role != Role::content;
    }
    measure();
    restore_mistaken();
    measure();
    return region_under(find_root());
  }

 private:
  void measure() {
    amounts_.assign(elements_.size(), {});
    for_each_line(page_, [&](const Line& line) {
      const float worth = line.worth();
      for (const Run& run : line.runs) {
        const auto length = static_cast<float>(run.length);
        amounts_[run.element] += {.prose = worth * length,
                                  .links = worth == 0 ? length : 0,
                                  .headings = line.kind == TagKind::heading ? length : 0,
                                  .length = length};
      }
    });
    for (size_t i = elements_.size() - 1; i > 0; --i) {
      if (!aside_[i]) amounts_[elements_[i].parent] += amounts_[i];
    }
  }

  // Hints mislead: a wrapper of the whole page may be called "sidebar-layout", and a forum's posts
  // "comment". Whatever has by far the most prose is taken back, with all that leads to it.
  void restore_mistaken() {
    std::vector<float> trust(elements_.size(), 1);
    std::vector<bool> in_comments(elements_.size());
    size_t best = 0;
    float comments = 0;
    for (size_t i = 1; i < elements_.size(); ++i) {
      const Element& element = elements_[i];
      const float discount =
          element.role >= Role::landmark ? landmark_discount : furniture_discount;
      trust[i] = std::min(trust[element.parent], aside_[i] ? discount : 1);
      in_comments[i] = in_comments[element.parent] || element.role == Role::comments;
      if (element.role == Role::comments) comments += amounts_[i].prose;
      if (!aside_[i] || in_comments[i]) continue;
      if (trust[i] * amounts_[i].prose > trust[best] * amounts_[best].prose) best = i;
    }
    const float article = amounts_[best].prose;
    keeps_comments_ = page_.is_thread || (article < least_article && comments > article);
    if (keeps_comments_ && comments > article) best = 0;
    for (; best != 0; best = elements_[best].parent) aside_[best] = false;
    for (size_t i = 1; i < elements_.size(); ++i) {
      const Role role = elements_[i].role;
      const bool is_title = role == Role::header && amounts_[i].headings == amounts_[i].length;
      if (is_title || (role == Role::comments && keeps_comments_)) aside_[i] = false;
    }
  }

  template <typename Visit>
  void for_each_child(size_t parent, Visit visit) const {
    for (size_t i = parent + 1; i < elements_[parent].end; i = elements_[i].end) {
      if (!aside_[i]) visit(i);
    }
  }

  // Posts, sections and rows are made from one template.
  bool are_twins(const Element& a, const Element& b) const {
    const bool repeats = a.style != 0 || a.kind != TagKind::container;
    return a.tag_id == b.tag_id && a.style == b.style && repeats && a.kind != TagKind::cell;
  }

  // The child that holds all the main text of `parent`, or 0.
  size_t dominant_child(size_t parent) const {
    size_t best = 0;
    for_each_child(parent, [&](size_t i) {
      if (best == 0 || amounts_[i].prose > amounts_[best].prose) best = i;
    });
    if (best == 0) return 0;
    float twins = 0;
    float paragraphs = amounts_[parent].prose;
    for_each_child(parent, [&](size_t i) {
      if (i != best && are_twins(elements_[i], elements_[best])) twins += amounts_[i].prose;
      if (i == best || elements_[i].kind != TagKind::paragraph) paragraphs -= amounts_[i].prose;
    });
    if (twins >= least_paragraph || paragraphs >= least_article) return 0;

    const Amount& whole = amounts_[parent];
    const Amount& part = amounts_[best];
    const float rest = whole.prose - part.prose;
    const bool rest_is_navigation = whole.links - part.links > rest;
    const bool is_marked = elements_[best].role == Role::content;
    const float share = is_marked || rest_is_navigation ? marked_share : dominant_share;
    return part.prose > share * whole.prose ? best : 0;
  }

  // The innermost container that has nearly all the prose.
  size_t find_root() const {
    size_t root = 0;
    for (size_t i = dominant_child(0); i != 0; i = dominant_child(i)) {
      const TagKind kind = elements_[i].kind;
      if (kind == TagKind::container || kind == TagKind::section || kind == TagKind::cell) root = i;
    }
    return root;
  }

  MainRegion region_under(size_t root) const {
    if (amounts_[root].prose < least_article) root = 0;
    MainRegion region{.holds = std::vector<bool>(elements_.size())};
    region.is_link_list = amounts_[root].links > amounts_[root].prose;
    region.holds[root] = true;
    for (size_t i = root + 1; i < elements_[root].end; ++i) {
      region.holds[i] = region.holds[elements_[i].parent] && !aside_[i];
    }
    return region;
  }

  const Page& page_;
  const std::vector<Element>& elements_;
  std::vector<bool> aside_;
  std::vector<Amount> amounts_;
  bool keeps_comments_ = false;
};

}  // namespace

MainRegion find_main_region(const Page& page) { return RegionFinder(page).find(); }

}  // namespace triax
