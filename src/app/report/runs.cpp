// Training runs, overlaid: their curves, their events and their pipelines.
#include <fmt/core.h>

#include <set>

#include "app/report/line_chart.h"
#include "app/report/run_log.h"
#include "app/report/sections.h"
#include "base/format.h"

namespace triax::app::report {
namespace {

using Step = LoggedRun::Step;

// The last `count` parts of the folder's absolute path.
std::string last_parts(const Path& folder, size_t count) {
  Path rest = weakly_canonical(absolute(folder));
  std::string name;
  for (; count > 0 && rest.has_relative_path(); --count, rest = rest.parent_path()) {
    name.insert(0, rest.filename().string() + (name.empty() ? "" : "/"));
  }
  return name;
}

// The runs of a sweep differ in a few words, which a legend would lose among the rest.
std::vector<std::string> without_long_common_start(std::vector<std::string> names) {
  constexpr size_t shortest_cut = 12;
  std::string_view common = names[0];
  for (const std::string& name : names) {
    common = common.substr(0, std::ranges::mismatch(common, name).in1 - common.begin());
  }
  const size_t cut = common.find_last_of("-_/ ") + 1;
  if (names.size() < 2 || cut < shortest_cut) return names;
  for (std::string& name : names) name.replace(0, cut, "…");
  return names;
}

// For each run, the shortest end of its path that no other run's has.
std::vector<std::string> short_names(const std::vector<LoggedRun>& runs) {
  std::vector<std::string> names;
  for (const LoggedRun& run : runs) {
    size_t count = 1;
    const auto is_namesake = [&](const LoggedRun& other) {
      return last_parts(other.folder, count) == last_parts(run.folder, count) &&
             !equivalent(other.folder, run.folder);
    };
    while (std::ranges::any_of(runs, is_namesake)) ++count;
    names.push_back(last_parts(run.folder, count));
  }
  return without_long_common_start(std::move(names));
}

// The indexes of the runs that were validated on each text.
std::vector<std::vector<size_t>> group_by_validation(const std::vector<LoggedRun>& runs) {
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (runs[i].validation.empty()) continue;
    const auto same = std::ranges::find_if(groups, [&](const std::vector<size_t>& group) {
      return runs[group[0]].validation_text == runs[i].validation_text;
    });
    (same == groups.end() ? groups.emplace_back() : *same).push_back(i);
  }
  return groups;
}

double flops_of(const LoggedRun& run, const Step& step) {
  if (run.flops_per_token.empty()) return NAN;
  const auto later = run.flops_per_token.lower_bound(step.number);
  return step.batch_tokens *
         (later == run.flops_per_token.begin() ? later : std::prev(later))->second;
}

double seconds_of(const LoggedRun& /*run*/, const Step& step) {
  return step.batch_tokens / step.tokens_per_second;
}

// Runs with different batches are compared by tokens.
class RunCharts {
 public:
  explicit RunCharts(const std::vector<LoggedRun>& runs) : runs_(runs), names_(short_names(runs)) {}

  std::vector<Figure> draw() const {
    std::vector<LineChart> charts = {
        loss(), from_zero(of_steps("Learning rate", &Step::lr)),
        from_zero(of_steps("Batch size in tokens", &Step::batch_tokens)),
        of_steps("Gradient norm", &Step::gradient_norm),
        from_zero(of_steps("Tokens a second", &Step::tokens_per_second))};
    charts[3].is_logarithmic = true;
    const std::vector<LineChart> validations = validation();
    charts.insert(charts.begin() + 1, validations.begin(), validations.end());
    if (overlays())
      charts.insert(charts.begin() + 1,
                    {loss_by("FLOPs", flops_of), loss_by("seconds in steps", seconds_of)});
    for (size_t run = 0; run < runs_.size(); ++run) charts.push_back(expert_load(run));
    std::set<std::string> metrics;
    for (const LoggedRun& run : runs_) {
      for (const auto& [name, curve] : run.evaluation) metrics.insert(name);
    }
    for (const std::string& name : metrics) charts.push_back(evaluation(name));
    std::vector<Figure> figures;
    for (const LineChart& chart : charts) {
      if (chart.has_points()) figures.push_back(chart.draw());
    }
    return figures;
  }

 private:
  bool overlays() const { return runs_.size() > 1; }

  double place(const LoggedRun& run, int64_t step) const {
    return overlays() ? run.tokens_at(step) : static_cast<double>(step);
  }

  static LineChart from_zero(LineChart chart) {
    chart.starts_at_zero = true;
    return chart;
  }

  std::vector<LineChart::Point> points_of(const LoggedRun& run,
                                          const LoggedRun::Curve& curve) const {
    std::vector<LineChart::Point> points;
    for (const auto& [step, y] : curve) points.push_back({place(run, step), y.value, y.error});
    return points;
  }

  template <typename Points>
  LineChart line_for_each_run(const std::string& title, const Points& points) const {
    LineChart chart{title, overlays() ? "tokens" : "step"};
    for (const LoggedRun& run : runs_) {
      chart.lines.push_back(
          {overlays() ? names_[chart.lines.size()] : "", points(run), chart.lines.size()});
    }
    return chart;
  }

  LineChart of_steps(const std::string& title, double Step::* field) const {
    return line_for_each_run(title, [&](const LoggedRun& run) {
      std::vector<LineChart::Point> points;
      points.reserve(run.steps.size());
      for (const Step& step : run.steps) points.push_back({place(run, step.number), step.*field});
      return points;
    });
  }

  LineChart loss() const {
    LineChart chart = of_steps("Training loss", &Step::loss);
    const auto mark = [&](const char* name, std::vector<int64_t> LoggedRun::* events,
                          const char* colour) {
      chart.marks.push_back({name, {}, colour});
      for (const LoggedRun& run : runs_) {
        for (const int64_t step : run.*events)
          chart.marks.back().places.push_back(place(run, step));
      }
    };
    mark("restart", &LoggedRun::restarts, grey_colour);
    mark("rollback", &LoggedRun::rollbacks, text_colour);
    mark("skipped step", &LoggedRun::skips, red_colour);
    return chart;
  }

  // A run whose cost is unknown has no line.
  LineChart loss_by(const std::string& unit, double (*cost)(const LoggedRun&, const Step&)) const {
    LineChart chart = line_for_each_run("Training loss", [&](const LoggedRun& run) {
      std::vector<LineChart::Point> points;
      double total = 0;
      for (const Step& step : run.steps) {
        total += cost(run, step);
        if (std::isfinite(total)) points.push_back({total, step.loss});
      }
      return points;
    });
    chart.across = unit;
    return chart;
  }

  std::vector<LineChart> validation() const {
    LineChart all = line_for_each_run(
        "Validation loss", [&](const LoggedRun& run) { return points_of(run, run.validation); });
    if (!overlays() && runs_[0].validation_by_set.size() > 1) {
      all.lines[0].name = "the blend";
      for (const auto& [name, curve] : runs_[0].validation_by_set) {
        all.lines.push_back({name, points_of(runs_[0], curve), all.lines.size()});
      }
    }
    const std::vector<std::vector<size_t>> groups = group_by_validation(runs_);
    if (groups.size() < 2) return {all};
    std::vector<LineChart> charts;
    for (const std::vector<size_t>& group : groups) {
      const std::string title =
          fmt::format("Validation loss on held-out set {}", charts.size() + 1);
      LineChart& chart = charts.emplace_back(LineChart{title, all.across});
      for (const size_t run : group) chart.lines.push_back(all.lines[run]);
    }
    return charts;
  }

  // A line for each layer.
  LineChart expert_load(size_t index) const {
    const LoggedRun& run = runs_[index];
    LineChart chart{
        "Busiest expert's load over an even share" + (overlays() ? " in " + names_[index] : ""),
        overlays() ? "tokens" : "step"};
    for (const Step& step : run.steps) {
      for (size_t layer = 0; layer < step.expert_load.size(); ++layer) {
        if (layer == chart.lines.size())
          chart.lines.push_back({fmt::format("layer {}", layer), {}, layer});
        chart.lines[layer].points.push_back({place(run, step.number), step.expert_load[layer]});
      }
    }
    return chart;
  }

  LineChart evaluation(const std::string& name) const {
    return line_for_each_run(name, [&](const LoggedRun& run) {
      return points_of(
          run, run.evaluation.contains(name) ? run.evaluation.at(name) : LoggedRun::Curve());
    });
  }

  const std::vector<LoggedRun>& runs_;
  std::vector<std::string> names_;
};

std::vector<std::string> summary_row(const LoggedRun& run) {
  const Step last = run.steps.empty() ? Step{.loss = NAN} : run.steps.back();
  const auto loss = [](double value) {
    return std::isnan(value) ? "none" : fmt::format("{:.4f}", value);
  };
  return {run.folder.string(),
          format_count(last.number) + (run.is_finished ? "" : ", unfinished"),
          format_count(static_cast<int64_t>(last.tokens)),
          loss(last.loss),
          loss(run.validation.empty() ? NAN : run.validation.rbegin()->second.value),
          std::to_string(run.restarts.size()),
          std::to_string(run.rollbacks.size()),
          std::to_string(run.skips.size())};
}

}  // namespace

void add_runs(const std::vector<Path>& folders, HtmlPage& page) {
  std::vector<LoggedRun> runs;
  HtmlPage::Rows rows = {
      {"Run", "Steps", "Tokens", "Loss", "Validation", "Restarts", "Rollbacks", "Skipped"}};
  for (const Path& folder : folders)
    rows.push_back(summary_row(runs.emplace_back(read_logged_run(folder))));
  page.table(rows);

  const std::vector<std::string> names = short_names(runs);
  if (group_by_validation(runs).size() > 1) {
    page.paragraph(
        "These runs were validated on different text, so only the validation losses that share a "
        "chart can be compared.");
  }
  std::vector<Figure> figures = RunCharts(runs).draw();
  for (const LoggedRun& run : runs) {
    if (run.damaged_lines > 0) {
      page.paragraph(fmt::format("Damaged lines left out of the logs in {}: {}.",
                                 run.folder.string(), run.damaged_lines));
    }
    const Path file = run.folder / "triax-passes.json";
    if (!exists(file)) continue;
    with_json_file(file, [&](const Json& timed) {
      const std::string owner = runs.size() > 1 ? " of " + names[&run - runs.data()] : "";
      const std::string title =
          fmt::format("The pipeline in step {}{}", timed.at("step").get<int64_t>(), owner);
      figures.push_back(pipeline_figure(title, timed.at("passes")));
    });
  }
  page.figures(figures);
}

}  // namespace triax::app::report
