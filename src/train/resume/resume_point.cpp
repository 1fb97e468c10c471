#include "train/resume/resume_point.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/comm/host.h"
#include "train/config/model_source.h"
#include "train/log/run_log.h"
#include "train/resume/changes.h"

namespace triax::train {
namespace {

// Collective: the state that the run's last start or rollback began with, if it has had one.
std::optional<RunState> latest_segment_state(const Path& output, runtime::Group& world) {
  const std::string text = runtime::on_first_rank(world, [&] {
    const std::vector<Segment> history = read_history(output);
    return history.empty() ? "" : format_state(history.back().state);
  });
  return text.empty() ? std::nullopt : std::optional(parse_state(text, output));
}

// A branch that has no checkpoint of its own yet keeps to the step that it first took, though the
// other run may have gone on.
Path find_branch_point(const std::string& origin, const std::optional<RunState>& latest) {
  Path newest = model::find_checkpoint(origin);
  if (!latest || latest->origin != origin || newest == origin) return newest;
  return model::step_folder(newest.parent_path(), latest->progress.step);
}

// A rollback since the checkpoint is recorded only in the history.
void adopt_latest_skips(const RunState& latest, const ResumeSettings& settings,
                        ResumePoint& point) {
  if (latest.origin != point.state.origin) return;
  const std::vector<Change> changes = settings.changes_since(latest.settings);
  if (point.checkpoint ? std::ranges::none_of(changes, &Change::alters_blend) : changes.empty()) {
    point.state.skips = latest.skips;
    point.state.rollbacks = latest.rollbacks;
  }
}

// An evaluation before the step's last save was of steps that the run then took again.
bool has_evaluation(const std::vector<LoggedEvent>& events, int64_t step) {
  bool evaluated = false;
  for (const LoggedEvent& event : events) {
    if (event.step != step) continue;
    evaluated = event.kind == Event::evaluation || (evaluated && event.kind != Event::save);
  }
  return evaluated;
}

// Reads the checkpoint's state, and checks the job against it.
void read_state(const ResumeRequest& request, bool branches, ResumePoint& point) {
  const Path folder = point.checkpoint->folder();
  point.state = parse_state(point.checkpoint->state(), folder);
  if (branches) {
    point.state.origin = *request.resume_from;
    if (const auto name = source_name_of(point.state, folder)) {
      point.state.settings[source_key] = name_seen_from(request.config.output, *name);
    }
  } else if (request.resume_from && point.state.origin != request.resume_from->string()) {
    // The command that made a branch also resumes it, so only another origin is an error.
    throw InputError("{}: already holds another run; --resume-from needs a new output",
                     request.config.output.string());
  }
  point.changes = request.settings.changes_since(point.state.settings);
  accept_changes(request, point);
}

}  // namespace

ResumePoint find_resume_point(const ResumeRequest& request, runtime::Group& world) {
  const Path checkpoints = model::checkpoints_folder(request.config.output);
  model::Resumption own = model::newest_intact(world, checkpoints, request.config.parallel.timeout);
  ResumePoint point{.checkpoint = std::move(own.checkpoint), .damaged = std::move(own.damaged)};
  const bool branches = !point.checkpoint && request.resume_from;
  const std::optional<RunState> latest = latest_segment_state(request.config.output, world);

  std::vector<LoggedEvent> events;  // on rank 0
  const std::string branch_point = runtime::on_first_rank(world, [&] {
    events = read_events(request.config.output);
    if (!point.checkpoint && std::ranges::count(events, Event::saved, &LoggedEvent::kind) > 0) {
      throw InputError(
          "{}: the run's checkpoints are gone; put them back, or choose another output",
          checkpoints.string());
    }
    return branches ? find_branch_point(*request.resume_from, latest).string() : "";
  });
  runtime::together(world, [&] {
    if (branches) point.checkpoint = model::Checkpoint::open(branch_point);
    if (point.checkpoint) read_state(request, branches, point);
  });

  point.state.settings = request.settings.stored();
  if (latest) adopt_latest_skips(*latest, request.settings, point);
  const auto look = [&] { return has_evaluation(events, point.state.progress.step) ? "yes" : ""; };
  point.is_evaluated = !runtime::on_first_rank(world, look).empty();
  return point;
}

}  // namespace triax::train
