#include "report/html.h"

#include <fmt/core.h>

#include <algorithm>

namespace triax {
namespace {

// The policy forbids scripts and requests, whatever gets into the page.
constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { border-bottom: 1px solid #8886; margin-top: 2.5rem; }
h3 { font-size: 1rem; margin-bottom: .3rem; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; }
td { padding: .1rem .6rem .1rem 0; vertical-align: top; overflow-wrap: anywhere; }
td:first-child { width: 20%; }
.bars td { vertical-align: middle; font-variant-numeric: tabular-nums; }
.bars div { background: #3b82c4; height: .9rem; min-width: 1px; }
details td { border-top: 1px solid #8884; white-space: pre-wrap; font-size: .9em; }
summary { cursor: pointer; }
</style>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_control = static_cast<uint8_t>(letter) < ' ' && letter != '\n' && letter != '\t';
    if (letter == '<' || letter == '>' || letter == '&' || letter == '"' || letter == '\'') {
      html += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      html += is_control ? ' ' : letter;
    }
  }
  return html;
}

}  // namespace

HtmlPage::HtmlPage(std::string_view title)
    : html_(fmt::format("{}<title>{}</title>\n</head>\n<body>\n", page_head, escaped(title))) {
  heading(1, title);
}

void HtmlPage::heading(int level, std::string_view text) {
  html_ += fmt::format("<h{0}>{1}</h{0}>\n", level, escaped(text));
}

void HtmlPage::paragraph(std::string_view text) {
  html_ += fmt::format("<p>{}</p>\n", escaped(text));
}

void HtmlPage::bars(const std::vector<Bar>& bars) {
  double longest = 0;
  for (const Bar& bar : bars) longest = std::max(longest, bar.length);
  html_ += "<table class=\"bars\">\n";
  for (const Bar& bar : bars) {
    html_ +=
        fmt::format("<tr><td>{}<td><div style=\"width:{:.1f}%\"></div><td>{}\n", escaped(bar.label),
                    longest > 0 ? 100 * bar.length / longest : 0, escaped(bar.value));
  }
  html_ += "</table>\n";
}

void HtmlPage::folded_table(std::string_view title,
                            const std::vector<std::vector<std::string>>& rows) {
  html_ += fmt::format("<details><summary>{}</summary><table>", escaped(title));
  for (const std::vector<std::string>& row : rows) {
    html_ += "<tr>";
    for (const std::string& cell : row) html_ += fmt::format("<td>{}</td>", escaped(cell));
    html_ += "</tr>\n";
  }
  html_ += "</table></details>\n";
}

}  // namespace triax
