#include "corpus/web/page_lines.h"

#include <algorithm>

namespace triax::corpus {
namespace {

constexpr uint32_t long_line = 100;
constexpr uint32_t shortest_sentence = 25;

bool ends_with_stop(std::string_view text) {
  constexpr std::string_view closers[] = {"\"", "'", ")", "”", "’", "»", "」", "）"};
  constexpr std::string_view stops[] = {".", "!", "?", ":", "。", "！", "？", "：", "।", "؟"};
  for (const std::string_view closer : closers) {
    if (text.ends_with(closer)) text.remove_suffix(closer.size());
  }
  return std::ranges::any_of(stops, [&](std::string_view stop) { return text.ends_with(stop); });
}

// Authors spell out addresses; menus do not.
bool is_address(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://") || text.starts_with("www.");
}

}  // namespace

bool Line::is_navigation() const {
  const uint32_t plain = length - link_length;
  if (runs[0].is_preformatted || plain >= long_line) return false;
  if (ends_sentence && plain >= shortest_sentence) return false;
  return link_length > (kind == TagKind::cell ? 4 : 1.5) * plain;
}

float Line::worth() const {
  if (is_navigation()) return 0;
  const bool is_prose = length >= long_line || (ends_sentence && length >= shortest_sentence);
  if (runs[0].is_preformatted || (is_prose && kind != TagKind::heading)) return 1;
  return kind == TagKind::container || kind == TagKind::heading ? 0.2F : 0.5F;
}

Line first_line(const Page& page, std::span<const Run> runs) {
  size_t count = 1;
  while (count < runs.size() && runs[count].gap != Gap::line) ++count;
  Line line{.runs = runs.first(count)};
  for (const Run& run : line.runs) {
    line.length += run.length;
    if (run.is_link && !is_address(page.text_of(run))) line.link_length += run.length;
  }
  const Element& element = page.elements[runs[0].element];
  line.kind = is_block(element.kind) ? element.kind : page.elements[element.parent].kind;
  line.ends_sentence = ends_with_stop(page.text_of(line.runs.back()));
  return line;
}

}  // namespace triax::corpus
