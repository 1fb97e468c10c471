// Pieces of self-contained HTML pages. All text is escaped here, so a document's stays text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace triax::app {

// Safe in an element and in a quoted attribute.
std::string escape_html(std::string_view text);

// Whether a file that starts like this is one of these pages.
bool is_triax_page(std::string_view bytes);

// Another colour for each index, on light and dark grounds. The colour-blind tell the first six
// apart.
std::string chart_colour(size_t index);
// For marks and limits. No index has these.
inline constexpr const char* grey_colour = "#8c8c8c";
inline constexpr const char* red_colour = "#d1493f";
inline constexpr const char* text_colour = "currentColor";

struct Figure {
  struct Key {
    std::string label;
    std::string colour;
  };

  std::string title;
  std::string svg;  // whose text is escaped
  std::vector<Key> legend;
  bool is_wide = false;
};

class HtmlPage {
 public:
  struct Bar {
    std::string label;
    double length = 0;
    std::string value;
    double error = 0;  // the standard error of `length`
  };
  using Rows = std::vector<std::vector<std::string>>;

  explicit HtmlPage(std::string_view title);

  void heading(int level, std::string_view text);
  void paragraph(std::string_view text);
  void figures(const std::vector<Figure>& figures);

  // A bar of the `full` length, or else the longest, fills the chart's width.
  void bars(const std::vector<Bar>& bars, double full = 0);

  void table(const Rows& rows);  // the first row is the header
  // A table that is folded away under its title.
  void folded_table(std::string_view title, const Rows& rows);

  std::string finish() const { return html_ + "</body>\n</html>\n"; }

 private:
  std::string html_;
};

}  // namespace triax::app
