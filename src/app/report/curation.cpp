// A curation: each source's funnel, distributions, and examples of what was dropped.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "app/report/plot.h"
#include "app/report/sections.h"
#include "base/format.h"

namespace triax::app::report {
namespace {

// Each stage that ran on a source, with its statistics.
using StageAccounts = std::vector<std::pair<std::string, Json>>;

constexpr size_t most_bars = 12;
constexpr int score_bins = 20;

std::string in_words(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name;
}

HtmlPage::Bar count_bar(std::string label, int64_t count) {
  return {std::move(label), static_cast<double>(count), format_count(count)};
}

void add_funnel(const StageAccounts& accounts, HtmlPage& page) {
  std::vector<HtmlPage::Bar> bars = {count_bar("records", accounts.at(0).second.at("in"))};
  for (const auto& [stage, account] : accounts) {
    bars.push_back(count_bar("after " + stage, account.at("kept")));
    std::vector<std::string> reasons;
    for (const auto& [reason, count] : account.at("reasons").items()) {
      reasons.push_back(format_count(count) + " " + in_words(reason));
    }
    if (!reasons.empty()) bars.back().value += " (less " + format_list(reasons, "and") + ")";
  }
  page.heading(3, "Documents");
  page.bars(bars);
}

void add_ranking(std::string_view title, const Json& tally, HtmlPage& page) {
  std::vector<HtmlPage::Bar> bars;
  for (const auto& [key, count] : tally.items()) bars.push_back(count_bar(key, count));
  std::ranges::stable_sort(bars, std::greater(), &HtmlPage::Bar::length);
  if (bars.size() > most_bars) {
    double rest = 0;
    for (; bars.size() >= most_bars; bars.pop_back()) rest += bars.back().length;
    bars.push_back(count_bar("others", static_cast<int64_t>(rest)));
  }
  page.heading(3, title);
  page.bars(bars);
}

void add_scores(const Json& tally, HtmlPage& page) {
  const auto edge = [](double bin) { return fmt::format("{:.2f}", bin / score_bins); };
  std::vector<HtmlPage::Bar> bars;
  bars.reserve(score_bins);
  for (int bin = 0; bin < score_bins; ++bin) {
    bars.push_back(
        count_bar(edge(bin) + " to " + edge(bin + 1), tally.value(edge(bin), int64_t{})));
  }
  page.heading(3, "Quality scores");
  page.bars(bars);
}

// The counts are on a logarithmic axis, since most rules drop few documents.
Figure histogram(const std::string& rule, const Json& measure) {
  const std::vector<int64_t> counts = measure.at("counts");
  const double width = measure.at("bin_width");
  const double threshold = measure.at("threshold");
  const bool drops_above = measure.at("drops") == "above";
  const double end = std::max(width * static_cast<double>(counts.size()), threshold + 2 * width);
  const auto most = static_cast<double>(counts.empty() ? 0 : std::ranges::max(counts));
  Plot plot(Plot::narrow, 170, {.high = end},
            {.low = 0.5,
             .high = std::max(1.5 * most, 10.0),
             .name = "documents",
             .is_logarithmic = true});
  std::array<int64_t, 2> totals{};  // that pass and fail
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    if (counts[bin] == 0) continue;
    const double low = width * static_cast<double>(bin);
    const bool fails = (low + width / 2 > threshold) == drops_above;
    totals[fails ? 1 : 0] += counts[bin];
    const bool is_open = low + width / 2 > 3 * threshold;
    plot.path(fmt::format("M{:.1f} {:.1f}V{:.1f}H{:.1f}V{:.1f}", plot.x(low), plot.bottom(),
                          plot.y(static_cast<double>(counts[bin])), plot.x(low + 0.9 * width),
                          plot.bottom()),
              fmt::format(R"(fill="{}")", chart_colour(fails ? 1 : 0)),
              fmt::format("{} {}: {}", short_number(low),
                          is_open ? "or more" : "to " + short_number(low + width),
                          format_count(counts[bin])));
  }
  plot.path(fmt::format("M{:.1f} {:.1f}V{:.1f}", plot.x(threshold), plot.bottom(), plot.top()),
            fmt::format(R"(stroke="{}" stroke-width="2")", red_colour));
  return {.title = in_words(rule),
          .svg = plot.finish(),
          .legend = {{format_count(totals[0]) + " pass", chart_colour(0)},
                     {format_count(totals[1]) + " fail", chart_colour(1)},
                     {fmt::format("{} {:g}", drops_above ? "max" : "min", threshold), red_colour}}};
}

void add_measures(const std::string& stage, const Json& measures, HtmlPage& page) {
  page.heading(3, "Rules of " + stage);
  page.paragraph(
      "Each rule is measured by itself, so a document may fail several. A bar at three times the "
      "threshold includes all larger values.");
  std::vector<Figure> figures;
  for (const auto& [rule, measure] : measures.items()) figures.push_back(histogram(rule, measure));
  page.figures(figures);
  for (const auto& [rule, measure] : measures.items()) {
    HtmlPage::Rows rows;
    for (const auto* side : {"passed", "failed"}) {
      for (const Json& sample : measure.at(side)) {
        rows.push_back({fmt::format("{} with {:.4g}\n{}", side, sample.at("value").get<double>(),
                                    sample.at("id").get<std::string>()),
                        sample.at("excerpt")});
      }
    }
    page.folded_table(in_words(rule) + ": the nearest on both sides", rows);
  }
}

void add_distributions(const std::string& stage, const Json& account, HtmlPage& page) {
  if (account.contains("measures")) add_measures(stage, account["measures"], page);
  if (account.contains("removed_lines"))
    add_ranking("Lines that " + stage + " removed", account["removed_lines"], page);
  if (account.contains("languages")) add_ranking("Languages", account["languages"], page);
  if (account.contains("scores")) add_scores(account["scores"], page);
  if (account.contains("kept_from")) {
    add_ranking("Duplicates, by the source whose copy stayed", account["kept_from"], page);
  }
  if (account.contains("tasks")) add_ranking("Documents with task text", account["tasks"], page);
}

void add_examples(const StageAccounts& accounts, HtmlPage& page) {
  bool has_heading = false;
  for (const auto& [stage, account] : accounts) {
    for (const auto& [reason, examples] : account.at("examples").items()) {
      if (!std::exchange(has_heading, true)) page.heading(3, "The first that were dropped");
      std::vector<std::vector<std::string>> rows;
      for (const Json& example : examples) {
        rows.push_back({example.at("id").get<std::string>(), example.at("excerpt")});
      }
      page.folded_table(stage + ": " + in_words(reason), rows);
    }
  }
}

std::string describe_size(const Json& totals) {
  return fmt::format("{} documents with {} of text.", format_count(totals.at("documents")),
                     format_bytes(totals.at("text_bytes")));
}

}  // namespace

void add_curation(const Json& stats, HtmlPage& page) {
  page.paragraph(describe_size(stats));
  if (stats.contains("classifier")) {
    page.paragraph(fmt::format("The classifier is right on {:.1f}% of {} held-out documents.",
                               100 * stats["classifier"].at("accuracy").get<double>(),
                               format_count(stats["classifier"].at("held_out"))));
  }
  for (const auto& [name, totals] : stats.at("sources").items()) {
    StageAccounts accounts;
    for (const auto& [stage, sources] : stats.at("stages").items()) {
      if (sources.contains(name)) accounts.emplace_back(stage, sources[name]);
    }
    page.heading(2, "Source: " + name);
    page.paragraph(describe_size(totals));
    add_funnel(accounts, page);
    for (const auto& [stage, account] : accounts) add_distributions(stage, account, page);
    add_examples(accounts, page);
  }
}

}  // namespace triax::app::report
