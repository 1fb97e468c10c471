// A comparison as tables, JSON and CSV.
#include <fmt/core.h>

#include "app/report/comparison.h"
#include "app/report/sections.h"
#include "base/text_tools.h"

namespace triax::app {
namespace {

// A spreadsheet would run text that starts like a formula.
std::string csv_text(const std::string& text) {
  const bool is_formula =
      text.find_first_of("=+-@\t\r") <= text.find_first_not_of(' ') && !text.empty();
  return fmt::format("\"{}{}\"", is_formula ? "'" : "", replace_all(text, "\"", "\"\""));
}

std::string csv_number(std::optional<double> value) {
  return value && std::isfinite(*value) ? fmt::to_string(*value) : "";
}

}  // namespace

HtmlPage::Rows settings_table(const Comparison& comparison) {
  HtmlPage::Rows rows = {{"setting", "folder", "value"}};
  for (const auto& [key, values] : comparison.settings) {
    for (size_t i = 0; i < values.size(); ++i) {
      rows.push_back(
          {i == 0 ? key : "", comparison.folders[i], values[i].empty() ? "-" : values[i]});
    }
  }
  return rows;
}

HtmlPage::Rows scores_table(const Comparison& comparison) {
  HtmlPage::Rows rows = {
      {"task", "metric", "folder", "value", "difference", "95% interval", "note"}};
  for (const Comparison::Row& row : comparison.rows) {
    const bool is_first = !row.difference && row.note.empty();
    rows.push_back({is_first ? row.task : "", is_first ? row.metric : "", row.folder,
                    fmt::format("{:.4f}", row.value),
                    row.difference ? fmt::format("{:+.4f}", *row.difference) : "",
                    row.interval
                        ? fmt::format("{:+.4f} to {:+.4f}", row.interval->low, row.interval->high)
                        : "",
                    row.note});
  }
  return rows;
}

std::string comparison_json(const Comparison& comparison) {
  using report::Json;
  Json rows = Json::array();
  for (const Comparison::Row& row : comparison.rows) {
    rows.push_back(
        {{"task", row.task},
         {"metric", row.metric},
         {"folder", row.folder},
         {"value", row.value},
         {"difference", row.difference ? Json(*row.difference) : Json()},
         {"interval", row.interval ? Json{row.interval->low, row.interval->high} : Json()},
         {"note", row.note}});
  }
  const Json all = {
      {"folders", comparison.folders}, {"settings", comparison.settings}, {"scores", rows}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string comparison_csv(const Comparison& comparison) {
  std::string csv = "task,metric,folder,value,difference,low,high,note\n";
  for (const Comparison::Row& row : comparison.rows) {
    const Interval interval = row.interval.value_or(Interval{NAN, NAN});
    csv += fmt::format("{},{},{},{},{},{},{},{}\n", csv_text(row.task), csv_text(row.metric),
                       csv_text(row.folder), csv_number(row.value), csv_number(row.difference),
                       csv_number(interval.low), csv_number(interval.high), csv_text(row.note));
  }
  return csv;
}

}  // namespace triax::app
