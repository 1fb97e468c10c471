// A curation: each source's funnel, distributions, and examples of what was dropped.
#include <fmt/core.h>

#include <algorithm>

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

void add_distributions(const Json& account, HtmlPage& page) {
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
    for (const auto& [stage, account] : accounts) add_distributions(account, page);
    add_examples(accounts, page);
  }
}

}  // namespace triax::app::report
