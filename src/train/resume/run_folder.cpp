#include "train/resume/run_folder.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/progress.h"
#include "model/checkpoint/folder.h"

namespace triax::train {
namespace {

using JsonLine = nlohmann::ordered_json;

constexpr const char* config_file = "config.toml";
constexpr const char* metrics_file = "metrics.jsonl";
constexpr const char* undone_file = "metrics-undone.jsonl";
constexpr const char* events_file = "events.jsonl";
constexpr const char* history_file = "history.jsonl";

template <typename Value>
JsonLine json_of(const Value& value) {
  return value;
}

JsonLine json_of(const JsonText& value) { return JsonLine::parse(value.text); }

std::string format_line(JsonLine line, const Fields& fields) {
  for (const auto& field : fields) {
    std::visit([&](const auto& value) { line[field.first] = json_of(value); }, field.second);
  }
  return line.dump(-1, ' ', false, JsonLine::error_handler_t::replace);
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", gmtime_r(&now, &parts))};
}

// Nothing for the garbage that a power cut can leave in a line's place.
std::optional<int64_t> step_of(std::string_view metrics_line) {
  constexpr std::string_view opening = R"({"step":)";
  if (!metrics_line.starts_with(opening)) return std::nullopt;
  int64_t step = 0;
  std::from_chars(metrics_line.begin() + opening.size(), metrics_line.end(), step);
  return step;
}

bool file_starts_with(const Path& path, std::string_view opening) {
  std::error_code ignored;
  return is_regular_file(path, ignored) && MappedFile(path).bytes().starts_with(opening);
}

}  // namespace

void check_run_folder(const Path& folder) {
  std::error_code ignored;
  Path existing = folder;
  while (!exists(existing, ignored)) existing = existing.parent_path();
  if (!is_directory(existing, ignored) || access(existing.c_str(), W_OK) != 0) {
    throw InputError("{}: is not a folder that can be written to; choose another output",
                     existing.string());
  }
  if (file_starts_with(folder / history_file, R"({"state":)") ||
      !model::list_steps(model::checkpoints_folder(folder)).empty()) {
    return;
  }
  for (const char* name : {config_file, metrics_file, undone_file, events_file, history_file}) {
    // A job that died at once leaves empty files, and a copied config.toml is left alone.
    const Path file = folder / name;
    if (!exists(file, ignored) || file_size(file, ignored) == 0) continue;
    if (file_starts_with(file, resolved_config_mark)) continue;
    throw InputError(
        "{}: was not written by triax, and a run would replace it; choose another output",
        file.string());
  }
}

std::vector<Segment> read_history(const Path& folder) {
  const Path path = folder / history_file;
  std::vector<Segment> segments;
  if (!exists(path)) return segments;
  const MappedFile file(path);
  int number = 0;
  for (const std::string_view line : finished_lines(file.bytes())) {
    ++number;
    if (line.find_first_not_of(" \r") == std::string_view::npos) continue;
    const JsonLine record = JsonLine::parse(line, nullptr, false);
    const std::string place = fmt::format("{}:{}", path.string(), number);
    if (!record.contains("state") || !record.contains("config") || !record["config"].is_string()) {
      throw InputError("{}: the line is damaged; remove it to go on", place);
    }
    segments.push_back({parse_state(record["state"].dump(), place), record["config"]});
  }
  return segments;
}

int64_t last_logged_step(const Path& folder) {
  const MappedFile file(folder / metrics_file);
  int64_t last = 0;
  for (const std::string_view line : finished_lines(file.bytes()))
    last = step_of(line).value_or(last);
  return last;
}

bool has_logged_a_save(const Path& folder) {
  const Path events = folder / events_file;
  return exists(events) &&
         MappedFile(events).bytes().find(R"({"event":"saved")") != std::string_view::npos;
}

bool has_logged_evaluation(const Path& folder, int64_t step) {
  if (!exists(folder / events_file)) return false;
  const MappedFile file(folder / events_file);
  const std::string saving = fmt::format(R"({{"event":"save","step":{},)", step);
  const std::string evaluating = fmt::format(R"({{"event":"evaluation","step":{},)", step);
  bool logged = false;
  for (const std::string_view line : finished_lines(file.bytes())) {
    logged = line.starts_with(evaluating) || (logged && !line.starts_with(saving));
  }
  return logged;
}

RunLog::RunLog(const Path& folder, std::string config, Path run_file)
    : folder_(folder),
      config_(std::move(config)),
      run_file_(std::move(run_file)),
      metrics_(folder / metrics_file),
      events_(folder / events_file),
      history_(folder / history_file) {}

void RunLog::begin_segment(const RunState& state) {
  history_.append(
      format_line({{"state", JsonLine::parse(format_state(state))}}, {{"config", config_}}));
  history_.sync();
  if (may_replace_config()) write_file(folder_ / config_file, config_);
  undo_metrics_after(state.progress.step);
}

// Only while it is still what some job wrote: a user may have edited it.
bool RunLog::may_replace_config() const {
  const Path path = folder_ / config_file;
  std::error_code ignored;
  if (!exists(path)) return true;
  if (equivalent(path, run_file_, ignored)) return false;
  const std::vector<Segment> history = read_history(folder_);
  return std::ranges::find(history, read_file(path), &Segment::config) != history.end();
}

void RunLog::undo_metrics_after(int64_t step) {
  const MappedFile file(folder_ / metrics_file);
  const std::string_view all = file.bytes();
  size_t kept = 0;
  for (const std::string_view line : finished_lines(all)) {
    if (step_of(line).value_or(step + 1) <= step) kept = line.end() + 1 - all.begin();
  }
  if (kept == all.size()) return;
  note(fmt::format("steps after {} are taken again; their metrics move to {}", step, undone_file));
  LineLog(folder_ / undone_file).append(all.substr(kept, all.size() - kept - 1));
  metrics_.truncate(static_cast<int64_t>(kept));
}

void RunLog::add_metrics(int64_t step, const Fields& fields) {
  metrics_.append(format_line({{"step", step}}, fields));
}

void RunLog::add_event(const std::string& event, int64_t step, const Fields& fields) {
  events_.append(format_line({{"event", event}, {"step", step}, {"time", utc_now()}}, fields));
}

void RunLog::sync() {
  metrics_.sync();
  events_.sync();
}

}  // namespace triax::train
