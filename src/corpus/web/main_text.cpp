#include "corpus/web/main_text.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/unicode.h"
#include "corpus/web/main_region.h"

namespace triax::corpus {
namespace {

constexpr size_t longest_page = size_t{1} << 29;  // offsets into its text fit in 32 bits

bool is_permalink(const Page& page, const Run& run) {
  const std::string_view text = page.text_of(run);
  return run.is_link && (text == "#" || text == "¶" || text == "§");
}

// Removes the runs outside the region; their gaps pass to the runs that follow.
void keep_region(Page& page, const MainRegion& region) {
  Gap gap = Gap::line;
  size_t kept = 0;
  for (Run run : page.runs) {
    gap = std::max(gap, run.gap);
    if (region[run.element] == Keep::nothing || is_permalink(page, run)) continue;
    run.gap = std::exchange(gap, Gap::none);
    page.runs[kept++] = run;
  }
  page.runs.resize(kept);
}

void append_line(const Page& page, const Line& line, std::string& text) {
  const size_t start = text.size();
  for (const Run& run : line.runs) {
    if (run.gap != Gap::line) text += text_of_gap(run.gap);
    text += page.text_of(run);
  }
  // Preformatted text loses the blank lines around it, but not its first line's indentation.
  text.resize(std::max(start, text.find_last_not_of(" \t\n") + 1));
  if (text.size() == start) return;
  const size_t first_line_start = text.rfind('\n', text.find_first_not_of(" \t\n", start)) + 1;
  text.erase(start, std::max(first_line_start, start) - start);
  text += '\n';
}

// Lines of links are left out, but for a title with text under it.
std::string write_lines(const Page& page, const MainRegion& region) {
  std::string text;
  std::optional<Line> linked_title;
  for_each_line(page, [&](const Line& line) {
    if (region[line.runs[0].element] == Keep::everything || !line.is_navigation()) {
      if (linked_title) append_line(page, *linked_title, text);
      linked_title.reset();
      append_line(page, line, text);
    } else if (line.is_title()) {
      // A line that has words outside its links is content, such as a function's signature.
      if (linked_title && linked_title->link_length < linked_title->length) {
        append_line(page, *linked_title, text);
      }
      linked_title = line;
    }
  });
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace

std::string main_text(std::string_view utf8_html) {
  std::string repaired;
  utf8_html = utf8_html.substr(0, longest_page);
  if (find_invalid_utf8(utf8_html)) utf8_html = repaired = Utf8Stream().push(utf8_html);
  Page page = parse_page(utf8_html);
  const MainRegion region = find_main_region(page);
  keep_region(page, region);

  return write_lines(page, region);
}

}  // namespace triax::corpus
