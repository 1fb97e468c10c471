#include "app/report/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace triax::app {
namespace {

// The policy forbids scripts and requests, whatever gets into the page.
constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

constexpr std::string_view page_style = R"(<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { border-bottom: 1px solid #8886; margin-top: 2.5rem; }
h3 { font-size: 1rem; margin-bottom: .3rem; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; }
td { padding: .1rem .6rem .1rem 0; vertical-align: top; overflow-wrap: anywhere; }
td:first-child { width: 20%; }
.bars td { vertical-align: middle; font-variant-numeric: tabular-nums; }
.bars div { background: #3b82c4; height: .9rem; min-width: 1px; }
.bars .error { background: currentColor; height: 2px; margin-top: calc(-.45rem - 1px); margin-bottom: calc(.45rem - 1px); }
details td { border-top: 1px solid #8884; white-space: pre-wrap; font-size: .9em; }
summary { cursor: pointer; }
.plain { table-layout: auto; margin: 1rem 0; font-variant-numeric: tabular-nums; }
.plain td, th { width: auto; max-width: 20rem; overflow-wrap: break-word; padding: .2rem .8rem .2rem 0; border-bottom: 1px solid #8884; text-align: left; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1rem 1.5rem; margin: 1rem 0; }
figure { margin: 0; }
figure.wide { grid-column: 1 / -1; }
figcaption { font-size: .85rem; overflow-wrap: anywhere; }
figcaption b { font-size: 1rem; margin-right: .3rem; }
figcaption i { display: inline-block; width: .7rem; height: .7rem; margin: 0 .3rem 0 .7rem; }
svg { width: 100%; display: block; }
svg text { font-size: 11px; fill: currentColor; opacity: .75; }
</style>
)";

}  // namespace

std::string escape_html(std::string_view text) {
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

bool is_triax_page(std::string_view bytes) { return bytes.starts_with(page_head); }

std::string chart_colour(size_t index) {
  constexpr std::array colours = {"#3b82c4", "#e08a1e", "#1a9e77", "#c4569a", "#7a68c9", "#56b4e9"};
  if (index < colours.size()) return colours[index];
  // Hues step by the golden ratio and leave out red. They are darker or lighter than the first six.
  const auto extra = static_cast<double>(index - colours.size());
  const double hue = 30 + 300 * std::fmod(0.15 + extra / std::numbers::phi, 1);
  return fmt::format("hsl({:.1f} 70% {}%)", hue, index % 2 == 0 ? 30 : 72);
}

HtmlPage::HtmlPage(std::string_view title)
    : html_(fmt::format("{}{}<title>{}</title>\n</head>\n<body>\n", page_head, page_style,
                        escape_html(title))) {
  heading(1, title);
}

void HtmlPage::heading(int level, std::string_view text) {
  html_ += fmt::format("<h{0}>{1}</h{0}>\n", level, escape_html(text));
}

void HtmlPage::paragraph(std::string_view text) {
  html_ += fmt::format("<p>{}</p>\n", escape_html(text));
}

void HtmlPage::figures(const std::vector<Figure>& figures) {
  html_ += "<div class=\"figures\">\n";
  for (const Figure& figure : figures) {
    html_ += fmt::format("<figure{}><figcaption><b>{}</b>", figure.is_wide ? " class=\"wide\"" : "",
                         escape_html(figure.title));
    for (const Figure::Key& key : figure.legend) {
      html_ +=
          fmt::format(" <i style=\"background:{}\"></i>{}", key.colour, escape_html(key.label));
    }
    html_ += "</figcaption>\n" + figure.svg + "</figure>\n";
  }
  html_ += "</div>\n";
}

void HtmlPage::table(const Rows& rows) {
  html_ += "<table class=\"plain\">\n";
  for (const std::vector<std::string>& row : rows) {
    html_ += "<tr>";
    for (const std::string& cell : row) {
      html_ += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", escape_html(cell));
    }
    html_ += "</tr>\n";
  }
  html_ += "</table>\n";
}

void HtmlPage::bars(const std::vector<Bar>& bars, double full) {
  double longest = full;
  for (const Bar& bar : bars) longest = std::max(longest, bar.length);
  html_ += "<table class=\"bars\">\n";
  for (const Bar& bar : bars) {
    const auto percent = [&](double x) {
      return longest > 0 ? std::clamp(100 * x / longest, 0.0, 100.0) : 0;
    };
    html_ += fmt::format(R"(<tr><td>{}<td><div style="width:{:.1f}%"></div>)",
                         escape_html(bar.label), percent(bar.length));
    if (bar.error > 0) {
      const double low = percent(bar.length - bar.error);
      html_ += fmt::format(
          R"(<div class="error" title="standard error" style="margin-left:{:.1f}%;width:{:.1f}%"></div>)",
          low, percent(bar.length + bar.error) - low);
    }
    html_ += fmt::format("<td>{}\n", escape_html(bar.value));
  }
  html_ += "</table>\n";
}

void HtmlPage::folded_table(std::string_view title, const Rows& rows) {
  html_ += fmt::format("<details><summary>{}</summary><table>", escape_html(title));
  for (const std::vector<std::string>& row : rows) {
    html_ += "<tr>";
    for (const std::string& cell : row) html_ += fmt::format("<td>{}</td>", escape_html(cell));
    html_ += "</tr>\n";
  }
  html_ += "</table></details>\n";
}

}  // namespace triax::app
