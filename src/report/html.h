// Pieces of self-contained HTML pages. All text is escaped here, so a document's stays text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace triax {

class HtmlPage {
 public:
  struct Bar {
    std::string label;
    double length = 0;  // the longest bar of a chart fills its width
    std::string value;
  };

  explicit HtmlPage(std::string_view title);

  void heading(int level, std::string_view text);
  void paragraph(std::string_view text);
  void bars(const std::vector<Bar>& bars);

  // A table that is folded away under its title.
  void folded_table(std::string_view title, const std::vector<std::vector<std::string>>& rows);

  std::string finish() const { return html_ + "</body>\n</html>\n"; }

 private:
  std::string html_;
};

}  // namespace triax
