// Runs and evaluations side by side. A difference is given only between scores of the same data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "app/report/html.h"
#include "app/report/intervals.h"
#include "base/files.h"

namespace triax::app {

struct Comparison {
  struct Row {
    std::string task;  // with its shots, or "validation"
    std::string metric;
    std::string folder;
    double value = 0;
    // From the first folder that has the task. That one has none of these.
    std::optional<double> difference;
    std::optional<Interval> interval;
    std::string note;  // why it has no difference, or that its interval is not paired
  };

  std::vector<std::string> folders;
  std::map<std::string, std::vector<std::string>>
      settings;  // that differ, by folder; empty if not set
  std::vector<Row> rows;
};

// Throws InputError for a folder that neither train nor eval wrote.
Comparison compare_folders(const std::vector<Path>& folders);

// The first row of each is its header.
HtmlPage::Rows settings_table(const Comparison& comparison);
HtmlPage::Rows scores_table(const Comparison& comparison);

std::string comparison_json(const Comparison& comparison);
std::string comparison_csv(const Comparison& comparison);

}  // namespace triax::app
