#include "train/resume/resume_point.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/comm/host.h"
#include "train/config/model_source.h"
#include "train/log/run_log.h"

namespace triax::train {
namespace {

// A source's order is keyed by its name, so under another name it would start over.
void refuse_renamed_source(const ResumePoint& point) {
  for (const Change& gone : point.changes) {
    if (!gone.is_source_content() || gone.after != Change::not_set) continue;
    for (const Change& added : point.changes) {
      if (!added.is_source_content() || added.after != gone.before) continue;
      throw InputError("{}: {} is the former {}, and would repeat its samples; keep the old name",
                       point.checkpoint->folder().string(), added.key, gone.key);
    }
  }
}

void check_changes(const ResumePoint& point, const ResumeRequest& request) {
  refuse_renamed_source(point);
  const bool alters_shape = std::ranges::any_of(point.changes, &Change::alters_shape);
  if (request.allow_changes && !alters_shape) return;
  std::string listing;
  for (const Change& change : point.changes) {
    if (change.key == "precision" && request.precision_is_auto) continue;
    listing += "\n  " + change.describe();
  }
  if (listing.empty()) return;
  throw InputError(
      "{}: was trained with other settings:{}\n{}", point.checkpoint->folder().string(), listing,
      alters_shape ? "The model's shape and tokenizer cannot change; choose another output."
                   : "Pass --allow-changes to go on with the new ones, or choose another output.");
}

// Keeps each source as many tokens into its epochs as it was.
void recount_samples(corpus::BlendPosition& blend, int64_t old_length, int64_t new_length) {
  blend.samples = 0;
  for (corpus::BlendPosition::Source& source : blend.sources) {
    source.taken = source.taken_before = source.taken * old_length / new_length;
    blend.samples += source.taken;
  }
}

void apply_changes(const std::vector<Change>& changes, RunState& state) {
  for (const Change& change : changes) {
    state.recent.clear();  // other settings give other losses
    if (change.alters_batches()) state.anchor = state.progress;
    if (change.alters_blend()) state.skips.clear();
    if (change.key == "train.sequence_length") {
      recount_samples(state.blend, std::stoll(change.before), std::stoll(change.after));
    }
  }
}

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
      point.state.settings[source_key] = name_seen_from(request.output, *name);
    }
  } else if (request.resume_from && point.state.origin != request.resume_from->string()) {
    // The command that made a branch also resumes it, so only another origin is an error.
    throw InputError("{}: already holds another run; --resume-from needs a new output",
                     request.output.string());
  }
  point.changes = request.settings.changes_since(point.state.settings);
  check_changes(point, request);
}

}  // namespace

ResumePoint find_resume_point(const ResumeRequest& request, runtime::Group& world) {
  const Path checkpoints = model::checkpoints_folder(request.output);
  model::Resumption own = model::newest_intact(world, checkpoints, request.stall_seconds);
  ResumePoint point{.checkpoint = std::move(own.checkpoint), .damaged = std::move(own.damaged)};
  const bool branches = !point.checkpoint && request.resume_from;
  const std::optional<RunState> latest = latest_segment_state(request.output, world);

  std::vector<LoggedEvent> events;  // on rank 0
  const std::string branch_point = runtime::on_first_rank(world, [&] {
    events = read_events(request.output);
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

  apply_changes(point.changes, point.state);
  point.state.settings = request.settings.stored();
  if (latest) adopt_latest_skips(*latest, request.settings, point);
  const auto look = [&] { return has_evaluation(events, point.state.progress.step) ? "yes" : ""; };
  point.is_evaluated = !runtime::on_first_rank(world, look).empty();
  return point;
}

}  // namespace triax::train
