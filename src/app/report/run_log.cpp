#include "app/report/run_log.h"

#include "app/report/sections.h"
#include "base/error.h"
#include "train/log/run_log.h"

namespace triax::app::report {
namespace {

void add_step(const Json& line, LoggedRun& run) {
  const auto number = [&](const char* key) { return number_or_nan(line.at(key)); };
  const int64_t step = line.at("step");
  const double tokens = line.at("tokens");
  const bool follows = step == (run.steps.empty() ? 1 : run.steps.back().number + 1);
  run.steps.push_back({step, tokens, follows ? tokens - run.tokens_at(step - 1) : NAN,
                       number("loss"), number("grad_norm"), number("lr"), number("tokens_per_s"),
                       line.value("expert_load", std::vector<double>())});
}

// What was logged after a step that the run went back to no longer describes it.
void go_back(int64_t step, LoggedRun& run) {
  const auto cut = [&](LoggedRun::Curve& curve) {
    curve.erase(curve.upper_bound(step), curve.end());
  };
  cut(run.validation);
  run.results.erase(run.results.upper_bound(step), run.results.end());
  for (auto& [name, curve] : run.validation_by_set) cut(curve);
  for (auto& [name, curve] : run.evaluation) cut(curve);
  std::erase_if(run.skips, [&](int64_t skipped) { return skipped > step; });
}

void add_event(const Json& line, LoggedRun& run) {
  using train::Event;
  const std::optional<Event> event = train::event_named(line.at("event").get<std::string>());
  const int64_t step = line.at("step");
  if (event == Event::start || event == Event::resume) {
    go_back(step, run);
    if (event == Event::resume) run.restarts.push_back(step);
    run.flops_per_token.erase(run.flops_per_token.lower_bound(step), run.flops_per_token.end());
    if (line.contains("flops_per_token")) run.flops_per_token[step] = line["flops_per_token"];
    run.is_finished = false;
  } else if (event == Event::rollback) {
    go_back(line.at("to_step"), run);
    run.rollbacks.push_back(step);
  } else if (event == Event::skip) {
    run.skips.push_back(step);
  } else if (event == Event::finish) {
    run.is_finished = true;
  } else if (event == Event::validation) {
    run.validation[step] = {number_or_nan(line.at("loss"))};
    for (const auto& [name, loss] : line.at("sources").items()) {
      run.validation_by_set[name][step] = {number_or_nan(loss)};
    }
  } else if (event == Event::evaluation) {
    for (const Json& result : line.at("results")) {
      for (const std::string& metric : metrics_of(result)) {
        run.evaluation[task_label(result) + ": " + metric][step] = {number_or_nan(result[metric]),
                                                                    standard_error(result, metric)};
      }
    }
    run.results[step] = line["results"].dump();
  }
}

// It is read, not mapped, since a running job may shorten it.
void read_lines(const Path& file, void (*add)(const Json&, LoggedRun&), LoggedRun& run) {
  if (!exists(file)) return;
  const std::string text = read_text_file(file, int64_t{8} << 30);
  std::vector<std::string_view> lines = finished_lines(text);
  // A last line without its newline counts, unless it is still being written.
  const std::string_view rest = std::string_view(text).substr(text.rfind('\n') + 1);
  if (Json::accept(rest)) lines.push_back(rest);
  for (const std::string_view line : lines) {
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      add(Json::parse(line), run);
    } catch (const Json::exception&) {
      ++run.damaged_lines;
    }
  }
}

// The stored settings that decide which samples are validated on, and how. Sources count by their
// content and weight, whatever their names.
std::multiset<std::string> validation_text(const train::StoredSettings& settings) {
  const auto is_separate = [](const auto& entry) {
    return entry.first.starts_with("validation.sources.");
  };
  const bool is_split = std::ranges::none_of(settings, is_separate);
  std::multiset<std::string> parts;
  for (const auto& [key, value] : settings) {
    if (key.starts_with(is_split ? "data.sources." : "validation.sources.") &&
        key.ends_with(".content")) {
      const auto weight = settings.find(key.substr(0, key.rfind('.')) + ".weight");
      parts.insert(value + " " + (weight == settings.end() ? "" : weight->second));
    } else if (key == "data.tokenizer" || key == "data.document_mask" ||
               key == "train.sequence_length" || key == "validation.tokens" ||
               (is_split && (key == "validation.fraction" || key == "validation.split"))) {
      parts.insert(fmt::format("{} {}", key, value));
    }
  }
  return parts;
}

// A run whose history cannot be read is compared with no other.
std::multiset<std::string> read_validation_text(const Path& folder) {
  try {
    const std::vector<train::Segment> history = train::read_history(folder);
    if (!history.empty()) return validation_text(history.back().state.settings);
  } catch (const InputError& error) {
    return {error.what()};
  }
  return {folder.string()};
}

}  // namespace

double LoggedRun::tokens_at(int64_t step) const {
  if (steps.empty() || step == 0) return 0;
  const auto found = std::ranges::lower_bound(steps, step, {}, &Step::number);
  return (found == steps.end() ? steps.back() : *found).tokens;
}

LoggedRun read_logged_run(const Path& folder) {
  LoggedRun run{.folder = folder, .validation_text = read_validation_text(folder)};
  read_lines(folder / "metrics.jsonl", add_step, run);
  read_lines(folder / "events.jsonl", add_event, run);
  return run;
}

}  // namespace triax::app::report
