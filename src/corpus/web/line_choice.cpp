#include "corpus/web/line_choice.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace triax::corpus {
namespace {

bool is_permalink(const Page& page, const Run& run) {
  const std::string_view text = page.text_of(run);
  return run.is_link && (text == "#" || text == "¶" || text == "§");
}

// Removes from each line the runs that are further from being content than the rest of it. A class
// such as "date" does not remove a table's value, or words from the middle of a line.
void remove_inline_boilerplate(Page& page, const MainRegion& region) {
  const auto standing = [&](const Run& run) {
    return std::pair(region[run.element].keep == Keep::nothing, region[run.element].aside);
  };
  size_t count = 0;
  for_each_line(page, [&](const Line& line) {
    const Run anchor = *std::ranges::min_element(line.runs, {}, standing);
    const auto is_core = [&](const Run& run) { return standing(run) == standing(anchor); };
    const Run* first = &*std::ranges::find_if(line.runs, is_core);
    const Run* last = &*std::find_if(line.runs.rbegin(), line.runs.rend(), is_core);
    Gap gap = Gap::none;
    int width = 0;
    for (const Run& run : line.runs) {
      gap = std::max(gap, run.gap);
      if (run.gap >= Gap::cell) width += run.width;
      const bool is_named_only = page.elements[region[run.element].aside].role <= Role::comments;
      const bool belongs =
          is_core(run) || (is_named_only && (run.is_in_table || (&run > first && &run < last)));
      if (!belongs || is_permalink(page, run)) continue;
      Run kept = run;
      if (!is_core(run)) kept.element = anchor.element;
      kept.gap = std::exchange(gap, Gap::none);
      kept.width = std::min(std::exchange(width, 0), 255);
      page.runs[count++] = kept;
    }
  });
  page.runs.resize(count);
}

// Lines of links are left out, but for a title with text under it.
std::vector<bool> choose_by_rules(const std::vector<Line>& lines, const MainRegion& region) {
  std::vector<bool> kept(lines.size());
  std::optional<size_t> linked_title;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Keep keep = region[lines[i].runs[0].element].keep;
    if (keep == Keep::nothing) continue;
    kept[i] = keep == Keep::everything || !lines[i].is_navigation();
    if (!kept[i] && !lines[i].is_title()) continue;
    // A line that has words outside its links is content, such as a function's signature.
    if (linked_title &&
        (kept[i] || lines[*linked_title].link_length < lines[*linked_title].length)) {
      kept[*linked_title] = true;
    }
    linked_title = kept[i] ? std::nullopt : std::optional(i);
  }
  return kept;
}

// No-break spaces also indent paragraphs of prose, where they mean nothing.
bool keeps_indentation(const Line& line, std::string_view last_text) {
  const bool may_be_code = line.length < 100 && !last_text.ends_with('.') &&
                           !last_text.ends_with("。") &&
                           (line.kind == TagKind::container || line.kind == TagKind::paragraph ||
                            line.kind == TagKind::cell || line.kind == TagKind::quote);
  return line.runs[0].is_code || (may_be_code && line.runs[0].width > 1);
}

}  // namespace

ChosenLines::ChosenLines(std::string_view html)
    : page(parse_page(html)), region(find_main_region(page)) {
  remove_inline_boilerplate(page, region);
  for_each_line(page, [&](const Line& line) { lines.push_back(line); });
  kept = choose_by_rules(lines, region);
}

bool ChosenLines::is_plain_boilerplate(size_t line) const {
  const Line& own = lines[line];
  const Verdict verdict = region[own.runs[0].element];
  if (verdict.aside == 0) return false;
  const Element& box = page.elements[verdict.aside];
  if (verdict.is_beside_article || box.role == Role::notice) return true;
  if (own.link_length < own.length || own.runs[0].is_in_table) return false;
  const bool is_landmark = box.role == Role::landmark || (box.cues & bit_of(Cue::aside_tag)) != 0;
  return is_landmark || (own.length < 40 && own.kind != TagKind::heading);
}

void ChosenLines::append_text(const Line& line, std::string& text) const {
  const size_t start = text.size();
  for (const Run& run : line.runs) {
    if (run.is_in_table && run.gap >= Gap::cell) {
      if (run.gap == Gap::cell) text += ' ';
      for (int i = 0; i < run.width; ++i) text += "| ";
    } else if (run.gap != Gap::line) {
      text += text_of_gap(run.gap);
    } else if (keeps_indentation(line, page.text_of(line.runs.back()))) {
      text.append(run.width, ' ');
    }
    text += page.text_of(run);
  }
  // Preformatted text loses the blank lines around it, but not its first line's indentation.
  text.resize(std::max(start, text.find_last_not_of(" \t\n") + 1));
  if (text.size() == start) return;
  const size_t first_line_start = text.rfind('\n', text.find_first_not_of(" \t\n", start)) + 1;
  text.erase(start, std::max(first_line_start, start) - start);
  text += '\n';
}

}  // namespace triax::corpus
