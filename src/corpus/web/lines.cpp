#include "corpus/web/lines.h"

#include "base/unicode.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr uint32_t long_line = 100;
constexpr uint32_t shortest_sentence = 25;

bool ends_with_stop(std::string_view text) {
  constexpr std::u32string_view closers = U"\"')”’»」）";
  constexpr std::u32string_view stops = U".!?:。！？：।؟";
  for (int closed = 0; closed < 3 && !text.empty() && !is_ascii_alphanumeric(text.back());
       ++closed) {
    const auto [code, bytes] = last_character(text);
    if (closers.find(code) == std::u32string_view::npos)
      return stops.find(code) != std::u32string_view::npos;
    text.remove_suffix(bytes);
  }
  return false;
}

// Authors spell out addresses; menus do not.
bool is_address(std::string_view text) {
  if (text[0] != 'h' && text[0] != 'w') return false;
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
