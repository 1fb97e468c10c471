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

// Runs with different batches are compared by tokens.
class RunCharts {
 public:
  explicit RunCharts(const std::vector<LoggedRun>& runs) : runs_(runs) {}

  std::vector<Figure> draw() const {
    std::vector<LineChart> charts = {
        loss(),
        validation(),
        from_zero(of_steps("Learning rate", &Step::lr)),
        from_zero(of_steps("Batch size in tokens", &Step::batch_tokens)),
        of_steps("Gradient norm", &Step::gradient_norm),
        from_zero(of_steps("Tokens a second", &Step::tokens_per_second))};
    charts[4].is_logarithmic = true;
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
    for (const auto& [step, value] : curve) points.push_back({place(run, step), value});
    return points;
  }

  template <typename Points>
  LineChart line_for_each_run(const std::string& title, const Points& points) const {
    LineChart chart{title, overlays() ? "tokens" : "step"};
    for (const LoggedRun& run : runs_) {
      chart.lines.push_back(
          {overlays() ? run.folder.string() : "", points(run), chart.lines.size()});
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
                          size_t colour) {
      chart.marks.push_back({name, {}, colour});
      for (const LoggedRun& run : runs_) {
        for (const int64_t step : run.*events)
          chart.marks.back().places.push_back(place(run, step));
      }
    };
    mark("restart", &LoggedRun::restarts, 7);
    mark("rollback", &LoggedRun::rollbacks, 4);
    mark("skipped step", &LoggedRun::skips, 5);
    return chart;
  }

  LineChart validation() const {
    LineChart chart = line_for_each_run(
        "Validation loss", [&](const LoggedRun& run) { return points_of(run, run.validation); });
    if (overlays() || runs_[0].validation_by_set.size() < 2) return chart;
    chart.lines[0].name = "the blend";
    for (const auto& [name, curve] : runs_[0].validation_by_set) {
      chart.lines.push_back({name, points_of(runs_[0], curve), chart.lines.size()});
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
          loss(run.validation.empty() ? NAN : run.validation.rbegin()->second),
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

  std::vector<Figure> figures = RunCharts(runs).draw();
  for (const LoggedRun& run : runs) {
    if (run.damaged_lines > 0) {
      page.paragraph(fmt::format("Damaged lines left out of the logs in {}: {}.",
                                 run.folder.string(), run.damaged_lines));
    }
    const Path file = run.folder / "triax-passes.json";
    if (!exists(file)) continue;
    with_json_file(file, [&](const Json& timed) {
      const std::string owner = runs.size() > 1 ? " of " + run.folder.string() : "";
      const std::string title =
          fmt::format("The pipeline in step {}{}", timed.at("step").get<int64_t>(), owner);
      figures.push_back(pipeline_figure(title, timed.at("passes")));
    });
  }
  page.figures(figures);
}

}  // namespace triax::app::report
