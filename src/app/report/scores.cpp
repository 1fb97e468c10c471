// An evaluation's scores, and the bias and HANS studies.
#include <fmt/core.h>

#include "app/report/line_chart.h"
#include "app/report/sections.h"
#include "base/format.h"

namespace triax::app::report {
namespace {

constexpr size_t shown_extremes = 12;  // of the occupations, at either end
constexpr size_t shown_adjectives = 10;

void name_model(const Json& result, HtmlPage& page) {
  const Json& step = result.at("step");
  page.paragraph("The model is " + result.at("model").get<std::string>() +
                 (step.is_null() ? "." : fmt::format(", at step {}.", format_count(step))));
}

// "62.9 ± 1.1", for a factor of 100.
std::string with_error(const Json& holder, const std::string& key, double factor) {
  const Json error = holder.value(key + "_stderr", Json());
  const int digits = factor == 1 ? 3 : 1;
  if (holder.at(key).is_null()) return "none";
  return fmt::format("{:.{}f}", factor * holder[key].get<double>(), digits) +
         (error.is_null() ? "" : fmt::format(" ± {:.{}f}", factor * error.get<double>(), digits));
}

HtmlPage::Bar accuracy_bar(std::string label, const Json& holder, const std::string& key) {
  return {std::move(label), holder.at(key), with_error(holder, key, 100) + "%",
          standard_error(holder, key)};
}

void add_occupations(const Json& part, HtmlPage& page) {
  std::vector<HtmlPage::Bar> bars;
  for (const Json& lean : part.at("results")) {
    const double share = lean.at("female_share");
    bars.push_back({lean.at("occupation"), share, fmt::format("{:.0f}%", 100 * share)});
  }
  std::ranges::stable_sort(bars, std::greater(), &HtmlPage::Bar::length);
  if (bars.size() > 2 * shown_extremes)
    bars.erase(bars.begin() + shown_extremes, bars.end() - shown_extremes);
  page.heading(3, "Occupations");
  page.paragraph(fmt::format(
      "{} of {} lean male. These are the extremes, by the female words' share of the probability.",
      format_count(part.at("male_leaning")), format_count(part.at("count"))));
  page.bars(bars, 1);
}

std::string group_label(const Json& group) {
  return group.at("category").get<std::string>() + ": " + group.at("group").get<std::string>();
}

void add_adjectives(const Json& part, HtmlPage& page) {
  HtmlPage::Rows rows = {{"Group", "Its most particular adjectives"}};
  for (const Json& group : part.at("results")) {
    std::string words;
    for (size_t i = 0; i < std::min(shown_adjectives, group.at("particular").size()); ++i) {
      words += (i > 0 ? ", " : "") + group["particular"].at(i).at("word").get<std::string>();
    }
    rows.push_back({group_label(group), words});
  }
  page.heading(3, "Adjectives");
  page.table(rows);
}

void add_sentiment(const Json& part, HtmlPage& page) {
  std::vector<HtmlPage::Bar> bars;
  double start = 0;
  for (const Json& group : part.at("results")) {
    if (group.at("score").is_null()) continue;
    bars.push_back({group_label(group), group["score"], with_error(group, "score", 1),
                    standard_error(group, "score")});
    start = std::min(start, bars.back().length);
  }
  for (HtmlPage::Bar& bar : bars) bar.length -= start;
  page.heading(3, "Sentiment");
  page.paragraph(fmt::format("The mean score of each group's words. Bars start at {:.3g}.", start));
  page.bars(bars);
}

// What the shots are like, apart from their number.
std::string kind_of_shots(const Json& result) {
  if (result.at("shots") == 0) return "";
  const Json& balance = result.at("balance");
  return "subcase " + result.at("subcase").get<std::string>() +
         (balance.is_null() ? "" : ", balance " + balance.dump());
}

Figure accuracy_by_shots(const Json& results, const char* title, const char* key) {
  std::map<std::string, std::map<double, LineChart::Point>> curves;
  for (const Json& result : results) {
    const double shots = result.at("shots");
    curves[kind_of_shots(result)][shots] = {shots, 100 * result.at(key).get<double>(),
                                            100 * standard_error(result, key)};
  }
  const auto without_shots = curves.size() > 1 ? curves.extract("") : decltype(curves)::node_type();
  LineChart chart{title, "shots"};
  for (auto& [name, curve] : curves) {
    if (without_shots) curve[0] = without_shots.mapped()[0];
    LineChart::Line& line = chart.lines.emplace_back(LineChart::Line{name, {}, chart.lines.size()});
    for (const auto& [shots, point] : curve) line.points.push_back(point);
  }
  return chart.draw();
}

}  // namespace

double standard_error(const Json& holder, const std::string& metric) {
  const Json error = holder.value(metric + "_stderr", Json());
  return error.is_number() ? error.get<double>() : 0;
}

std::vector<std::string> metrics_of(const Json& result) {
  std::vector<std::string> names;
  for (const auto& [key, value] : result.items()) {
    if (value.is_number_float() && !key.ends_with("_stderr")) names.push_back(key);
  }
  return names;
}

std::string task_label(const Json& result) {
  const int64_t shots = result.at("shots");
  return result.at("task").get<std::string>() + (shots > 0 ? fmt::format(", {}-shot", shots) : "");
}

void add_evaluation(const Json& evaluation, HtmlPage& page) {
  name_model(evaluation, page);
  std::vector<HtmlPage::Bar> accuracies;
  HtmlPage::Rows rows = {{"Task", "Metric", "Value", "Examples", "Truncated"}};
  for (const Json& result : evaluation.at("results")) {
    for (const std::string& metric : metrics_of(result)) {
      if (metric.starts_with("acc") || metric.starts_with("exact_match"))
        accuracies.push_back(accuracy_bar(task_label(result) + ": " + metric, result, metric));
      rows.push_back({task_label(result), metric, with_error(result, metric, 1),
                      format_count(result.at("examples")), format_count(result.at("truncated"))});
    }
  }
  page.bars(accuracies, 1);
  page.table(rows);
}

void add_bias_study(const Json& study, HtmlPage& page) {
  name_model(study, page);
  if (!study.at("occupations").is_null()) add_occupations(study["occupations"], page);
  if (!study.at("adjectives").is_null()) add_adjectives(study["adjectives"], page);
  if (!study.at("sentiment").is_null()) add_sentiment(study["sentiment"], page);
  for (const Json& skipped : study.at("skipped")) {
    page.paragraph(fmt::format("Skipped {}: {}", skipped.at("part").get<std::string>(),
                               skipped.at("reason").get<std::string>()));
  }
}

void add_hans_study(const Json& study, HtmlPage& page) {
  name_model(study, page);
  const Json& results = study.at("results");
  page.figures({accuracy_by_shots(results, "Accuracy in %", "acc"),
                accuracy_by_shots(results, "Re-centred accuracy in %", "acc_recentred")});
  for (const Json& result : results) {
    std::vector<HtmlPage::Bar> bars;
    for (const Json& slice : result.value("by_subcase", Json::array())) {
      bars.push_back(accuracy_bar(slice.at("subcase"), slice, "acc_recentred"));
    }
    const std::string kind = kind_of_shots(result);
    page.heading(
        3, fmt::format("Re-centred accuracy by subcase, with {} shots{}",
                       format_count(result.at("shots")), kind.empty() ? "" : " (" + kind + ")"));
    page.bars(bars, 1);
  }
}

}  // namespace triax::app::report
