#include "corpus/web/main_text.h"

#include "base/unicode.h"
#include "corpus/web/line_model.h"

namespace triax::corpus {

std::string main_text(std::string_view utf8_html) {
  constexpr size_t longest_page = size_t{1} << 29;  // offsets into its text fit in 32 bits
  std::string repaired;
  utf8_html = utf8_html.substr(0, longest_page);
  if (find_invalid_utf8(utf8_html)) utf8_html = repaired = Utf8Stream().push(utf8_html);
  ChosenLines chosen(utf8_html);
  if (suits_line_model(chosen)) choose_by_model(chosen);

  std::string text;
  for (size_t i = 0; i < chosen.lines.size(); ++i) {
    if (chosen.kept[i]) chosen.append_text(chosen.lines[i], text);
  }
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace triax::corpus
