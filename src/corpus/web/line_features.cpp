#include "corpus/web/line_features.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"

namespace triax::corpus {
namespace {

// Eight steps for each doubling.
uint8_t logarithm(uint32_t value) {
  return std::min<uint32_t>(
      (std::bit_cast<uint32_t>(static_cast<float>(value + 1)) >> 20) - (127 << 3), 255);
}

uint8_t signed_logarithm(int64_t value) {
  const int size = std::min<int>(logarithm(std::abs(value)), 127);
  return value < 0 ? 128 - size : 128 + size;
}

uint8_t share(uint32_t part, uint32_t whole) {
  return part >= whole
             ? (part > 0 ? 255 : 0)
             : static_cast<int>(255 * static_cast<float>(part) / static_cast<float>(whole));
}

uint32_t element_of(const Line& line) { return line.runs[0].element; }

}  // namespace

class LineFeatures::Writer {
 public:
  template <typename... Numbers>
  void add(Numbers... values) {
    add_all(std::array{static_cast<uint8_t>(values)...});
  }

  void add_all(std::span<const uint8_t> values) {
    std::memcpy(&values_[written_], values.data(), values.size());
    written_ += values.size();
  }

  const Values& finish() const {
    ensure(written_ == count, "a line has all its features");
    return values_;
  }

 private:
  Values values_;
  size_t written_ = 0;
};

void LineFeatures::Totals::operator+=(const Totals& other) {
  *this = {lines + other.lines,    titles + other.titles,       letters + other.letters,
           links + other.links,    sentences + other.sentences, kept + other.kept,
           topical + other.topical};
}

LineFeatures::Totals LineFeatures::Totals::operator-(const Totals& other) const {
  return {lines - other.lines,    titles - other.titles,       letters - other.letters,
          links - other.links,    sentences - other.sentences, kept - other.kept,
          topical - other.topical};
}

LineFeatures::Summary LineFeatures::summarize(const Totals& totals) {
  return {logarithm(totals.letters),
          logarithm(totals.letters / std::max(totals.lines, 1U)),
          share(totals.titles, totals.lines),
          share(totals.links, totals.letters),
          share(totals.sentences, totals.letters),
          share(totals.kept, totals.letters),
          share(totals.topical, totals.letters)};
}

LineFeatures::LineFeatures(const ChosenLines& chosen)
    : chosen_(chosen), before_(1), elements_(chosen.page.elements.size()) {
  measure_lines();
  relate_lines();
  measure_elements();
}

void LineFeatures::measure_lines() {
  const WordCounter counter(chosen_.page);
  uint32_t best_headline = 0;
  for (uint32_t i = 0; i < chosen_.lines.size(); ++i) {
    const Line& line = chosen_.lines[i];
    const LineWords& words =
        lines_
            .emplace_back(
                LineFacts{chosen_.is_plain_boilerplate(i)
                              ? LineWords{.hash = hash_bytes(chosen_.page.text_of(line.runs[0]))}
                              : counter.count(line)})
            .words;
    const Totals own{.lines = 1,
                     .titles = line.is_title() ? 1U : 0U,
                     .letters = line.length,
                     .links = line.link_length,
                     .sentences = line.worth() == 1 ? line.length : 0,
                     .kept = chosen_.kept[i] ? line.length : 0,
                     .topical = words.topical};
    before_.emplace_back(Totals(before_.back())) += own;
    ElementFacts& element = elements_[element_of(line)];
    element.totals += own;
    element.first_line = std::min(element.first_line, i);
    const bool is_h1 = (chosen_.page.elements[element_of(line)].cues & bit_of(Cue::headline)) != 0;
    const uint32_t likeness =
        line.kind == TagKind::heading ? (words.topical + 1) * (is_h1 ? 4 : 1) : 0;
    if (likeness <= best_headline) continue;
    best_headline = likeness;
    headline_ = i;
  }
}

void LineFeatures::relate_lines() {
  std::unordered_map<uint64_t, uint32_t> copies(lines_.size());
  for (uint32_t i = 0, title = 0, kept = 0; i < lines_.size(); ++i) {
    lines_[i].earlier_copies = copies[lines_[i].words.hash]++;
    if (chosen_.lines[i].kind == TagKind::heading) title = i;
    lines_[i].title = title;
    lines_[i].kept_before = kept;
    if (chosen_.kept[i]) kept = i;
  }
  for (size_t i = lines_.size(), kept = i; i-- > 0;) {
    lines_[i].copies = copies[lines_[i].words.hash];
    lines_[i].kept_after = kept;
    if (chosen_.kept[i]) kept = i;
  }
}

void LineFeatures::measure_elements() {
  const std::vector<Element>& tree = chosen_.page.elements;
  std::unordered_map<uint64_t, uint32_t> patterns;
  std::unordered_map<uint64_t, uint32_t> twins(tree.size());
  const auto twin_key = [&](size_t i) { return uint64_t{tree[i].parent} << 32 | look_of(tree[i]); };
  for (size_t i = 0; i < tree.size(); ++i) {
    ++twins[twin_key(i)];
    if (elements_[i].totals.lines == 0) continue;
    const Element& parent = tree[tree[i].parent];
    const uint64_t key = (uint64_t{look_of(tree[i])} << 40) ^ (uint64_t{look_of(parent)} << 20) ^
                         look_of(tree[parent.parent]);
    elements_[i].pattern = patterns.emplace(key, patterns.size()).first->second;
    patterns_.resize(patterns.size());
    patterns_[elements_[i].pattern] += elements_[i].totals;
  }
  for (size_t i = tree.size() - 1; i > 0; --i) {
    ElementFacts& parent = elements_[tree[i].parent];
    parent.totals += elements_[i].totals;
    parent.first_line = std::min(parent.first_line, elements_[i].first_line);
  }
  for (uint32_t i = 0; i < tree.size(); ++i) {
    ElementFacts& own = elements_[i];
    const ElementFacts& parent = elements_[tree[i].parent];
    const bool is_wrapped = parent.totals.lines == own.totals.lines;
    own.summary = summarize(own.totals);
    own.outer = {is_wrapped ? parent.outer[0] : tree[i].parent,
                 own.totals.letters >= 500 ? i : parent.outer[1],
                 own.totals.letters >= 3000 ? i : parent.outer[2]};
    own.twins = std::max<uint8_t>(logarithm(twins[twin_key(i)]), is_wrapped ? parent.twins : 0);
    own.depth = std::min(parent.depth + (is_wrapped ? 0 : 1), 255);
    own.cues = parent.cues;
    for (Cues left = tree[i].cues; left != 0; left &= left - 1) {
      own.cues[std::countr_zero(left)] =
          std::max<uint8_t>(share(own.totals.letters, before_.back().letters), 1);
    }
  }
}

LineFeatures::Totals LineFeatures::between(int64_t first, int64_t end) const {
  const auto at = [&](int64_t line) {
    return before_[std::clamp<int64_t>(line, 0, std::ssize(lines_))];
  };
  return at(end) - at(first);
}

void LineFeatures::describe_text(size_t line, Writer& out) const {
  const Line& own = chosen_.lines[line];
  const LineFacts& facts = lines_[line];
  const LineWords& words = facts.words;
  const char last = chosen_.page.text_of(own.runs.back()).back();
  const bool is_cut_off = chosen_.page.text_of(own.runs.back()).ends_with("...") ||
                          chosen_.page.text_of(own.runs.back()).ends_with("…") || last == ']';
  out.add(chosen_.kept[line], logarithm(own.length), share(own.link_length, own.length),
          own.ends_sentence, is_cut_off, last == '?', own.worth() * 10, logarithm(own.runs.size()),
          own.runs[0].is_code, own.runs[0].is_in_table);
  out.add(own.kind, own.kind == TagKind::paragraph, own.kind == TagKind::heading,
          own.kind == TagKind::item);
  out.add(share(words.capitalised, words.words), share(words.numbers, words.words),
          share(words.commas, words.words), share(words.topical, own.length),
          logarithm(facts.copies), logarithm(facts.earlier_copies));
  for (const LineWords* counted : {&words, &lines_[facts.title].words}) {
    for (const uint32_t cued : counted->cued) out.add(share(cued, counted->words));
  }
  out.add(logarithm(line - facts.title),
          share(chosen_.lines[facts.title].link_length, chosen_.lines[facts.title].length),
          share(lines_[facts.title].words.topical, chosen_.lines[facts.title].length));
}

void LineFeatures::describe_place(size_t line, Writer& out) const {
  const auto at = static_cast<int64_t>(line);
  const Totals& all = before_.back();
  const Totals& before = before_[line];
  const Totals after = all - before_[line + 1];
  const PageMetadata& metadata = chosen_.page.metadata;
  out.add(metadata.is_thread(), metadata.is_article, metadata.is_product, metadata.is_listing,
          logarithm(all.kept), logarithm(all.sentences), share(all.kept, all.letters));
  out.add(share(before.letters, all.letters), share(before.kept, all.kept), logarithm(before.kept),
          logarithm(after.kept), logarithm(after.sentences),
          logarithm(line - lines_[line].kept_before), logarithm(lines_[line].kept_after - line),
          signed_logarithm(at - static_cast<int64_t>(headline_)),
          signed_logarithm((int64_t{before.sentences} - before_[headline_].sentences) / 16));
  for (const int64_t reach : {1, 4}) {
    out.add_all(summarize(between(at - reach, at)));
    out.add_all(summarize(between(at + 1, at + 1 + reach)));
  }
}

void LineFeatures::describe_ancestors(size_t line, Writer& out) const {
  const uint32_t element = element_of(chosen_.lines[line]);
  const ElementFacts& own = elements_[element];
  const Verdict verdict = chosen_.region[element];
  out.add(verdict.keep, verdict.is_beside_article, chosen_.page.elements[verdict.aside].role,
          elements_[verdict.aside].summary[0], own.depth, own.twins,
          chosen_.page.elements[element].style != 0, logarithm(own.totals.lines));
  out.add_all(std::span(own.cues).subspan(1));
  out.add_all(summarize(patterns_[own.pattern]));
  out.add(share(patterns_[own.pattern].sentences, before_.back().sentences));
  const uint32_t second = elements_[own.outer[0]].outer[0];
  for (const uint32_t index :
       {own.outer[0], second, elements_[second].outer[0], own.outer[1], own.outer[2]}) {
    const ElementFacts& outer = elements_[index];
    const bool has_headline = headline_ - outer.first_line < outer.totals.lines;
    out.add_all(outer.summary);
    out.add(outer.twins, has_headline, share(outer.totals.sentences, before_.back().sentences),
            share(line - outer.first_line, outer.totals.lines));
  }
}

LineFeatures::Values LineFeatures::describe(size_t line) const {
  Writer out;
  describe_text(line, out);
  describe_place(line, out);
  describe_ancestors(line, out);
  return out.finish();
}

}  // namespace triax::corpus
