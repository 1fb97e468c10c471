// The part of a page for each kind of result. They throw nlohmann's exceptions for JSON that lacks
// what they need. Only this module includes this header.
#pragma once

#include <nlohmann/json.hpp>

#include "app/report/html.h"
#include "base/files.h"

namespace triax::app::report {

using Json = nlohmann::ordered_json;

void add_runs(const std::vector<Path>& folders, HtmlPage& page);
void add_plan(const Json& plan, HtmlPage& page);
void add_curation(const Json& stats, HtmlPage& page);
void add_evaluation(const Json& evaluation, HtmlPage& page);
void add_bias_study(const Json& study, HtmlPage& page);
void add_hans_study(const Json& study, HtmlPage& page);

// `passes` has, for each pipeline rank, the list that schedule/pass_span.h describes.
Figure pipeline_figure(std::string title, const Json& passes);

// The metrics of one of an evaluation's results, without their errors and the counts.
std::vector<std::string> metrics_of(const Json& result);
std::string task_label(const Json& result);

// 0 if `holder` gives none for its `metric`.
double standard_error(const Json& holder, const std::string& metric);

// NaN for null.
inline double number_or_nan(const Json& value) {
  return value.is_null() ? NAN : value.get<double>();
}

// Throws InputError, naming the file, unless it holds JSON that `use` can use.
void with_json_file(const Path& file, const std::function<void(const Json&)>& use);

}  // namespace triax::app::report
