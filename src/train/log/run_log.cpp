#include "train/log/run_log.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/file_system.h"
#include "base/progress.h"
#include "model/checkpoint/folder.h"
#include "train/config/run_fields.h"

namespace triax::train {
namespace {

constexpr const char* config_file = "config.toml";
constexpr const char* metrics_file = "metrics.jsonl";
constexpr const char* undone_file = "metrics-undone.jsonl";
constexpr const char* events_file = "events.jsonl";
constexpr const char* history_file = "history.jsonl";

constexpr std::array event_names = {"start",      "resume", "damaged_checkpoint",
                                    "rollback",   "skip",   "validation",
                                    "evaluation", "save",   "saved",
                                    "stop",       "finish"};

std::string format_line(LogFields line, const LogFields& more) {
  line.update(more);
  return line.dump(-1, ' ', false, LogFields::error_handler_t::replace);
}

// A line that is not JSON, such as the garbage that a power cut can leave, has no members.
nlohmann::json parse_line(std::string_view line) {
  return nlohmann::json::parse(line, nullptr, false);
}

std::optional<int64_t> step_of(const nlohmann::json& line) {
  if (!line.contains("step") || !line["step"].is_number_integer()) return std::nullopt;
  return line["step"].get<int64_t>();
}

// The last line of metrics.jsonl's `text` whose step is at most `most`.
std::optional<std::string_view> last_metrics_line(std::string_view text, int64_t most) {
  const std::vector<std::string_view> lines = finished_lines(text);
  for (const std::string_view line : lines | std::views::reverse) {
    const std::optional<int64_t> step = step_of(parse_line(line));
    if (step && *step <= most) return line;
  }
  return std::nullopt;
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
    const nlohmann::json record = parse_line(line);
    const std::string place = fmt::format("{}:{}", path.string(), number);
    if (!record.contains("state") || !record.contains("config") || !record["config"].is_string()) {
      throw InputError("{}: the line is damaged; remove it to go on", place);
    }
    segments.push_back({state_from_json(record["state"], place), record["config"]});
  }
  return segments;
}

int64_t last_logged_step(const Path& folder) {
  const MappedFile file(folder / metrics_file);
  const auto line = last_metrics_line(file.bytes(), std::numeric_limits<int64_t>::max());
  return line ? *step_of(parse_line(*line)) : 0;
}

std::optional<Event> event_named(std::string_view name) {
  const auto* found = std::ranges::find(event_names, name);
  if (found == event_names.end()) return std::nullopt;
  return static_cast<Event>(found - event_names.begin());
}

std::vector<LoggedEvent> read_events(const Path& folder) {
  std::vector<LoggedEvent> events;
  if (!exists(folder / events_file)) return events;
  const MappedFile file(folder / events_file);
  for (const std::string_view text : finished_lines(file.bytes())) {
    const nlohmann::json line = parse_line(text);
    const std::optional<int64_t> step = step_of(line);
    if (!step || !line.contains("event") || !line["event"].is_string()) continue;
    if (const auto kind = event_named(line["event"].get<std::string>()))
      events.push_back({*kind, *step});
  }
  return events;
}

RunLog::RunLog(const Path& folder, std::string config, Path run_file)
    : folder_(folder),
      config_(std::move(config)),
      run_file_(std::move(run_file)),
      metrics_(folder / metrics_file),
      events_(folder / events_file),
      history_(folder / history_file) {}

void RunLog::begin_segment(const RunState& state) {
  history_.append(format_line({{"state", state_json(state)}}, {{"config", config_}}));
  history_.sync();
  remove_partials(folder_ / config_file);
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
  const auto last_kept = last_metrics_line(all, step);
  const size_t kept = last_kept ? last_kept->end() + 1 - all.begin() : 0;
  if (kept == all.size()) return;
  note(fmt::format("steps after {} are taken again; their metrics move to {}", step, undone_file));
  LineLog(folder_ / undone_file).append(all.substr(kept, all.size() - kept - 1));
  metrics_.truncate(static_cast<int64_t>(kept));
}

void RunLog::add_metrics(int64_t step, const LogFields& fields) {
  metrics_.append(format_line({{"step", step}}, fields));
}

void RunLog::add_event(Event event, int64_t step, const LogFields& fields) {
  const std::string time = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  const char* name = event_names[static_cast<size_t>(event)];
  events_.append(format_line({{"event", name}, {"step", step}, {"time", time}}, fields));
}

void RunLog::sync() {
  metrics_.sync();
  events_.sync();
}

}  // namespace triax::train
