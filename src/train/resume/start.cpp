#include "train/resume/start.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/comm/host.h"
#include "train/config/model_source.h"
#include "train/resume/run_folder.h"

namespace triax::train {
namespace {

// A source's order is keyed by its name, so under another name it would start over.
void refuse_renamed_source(const Start& start) {
  const auto is_content = [](const Change& change) {
    return change.key.starts_with("data.sources.") && change.key.ends_with(".content");
  };
  for (const Change& gone : start.changes) {
    if (!is_content(gone) || gone.after != Change::not_set) continue;
    for (const Change& added : start.changes) {
      if (!is_content(added) || added.after != gone.before) continue;
      throw InputError("{}: {} is the former {}, and would repeat its samples; keep the old name",
                       start.checkpoint->folder().string(), added.key, gone.key);
    }
  }
}

void check_changes(const Start& start, const Recipe& recipe, const StartOptions& options) {
  refuse_renamed_source(start);
  const bool alters_shape = std::ranges::any_of(
      start.changes, [&](const Change& change) { return change.alters_shape(recipe); });
  if (options.allow_changes && !alters_shape) return;
  std::string listing;
  for (const Change& change : start.changes) {
    if (change.key == "precision" && options.precision_is_auto) continue;
    listing += "\n  " + describe(change);
  }
  if (listing.empty()) return;
  throw InputError(
      "{}: was trained with other settings:{}\n{}", start.checkpoint->folder().string(), listing,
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

// A branch that has no checkpoint of its own yet keeps to the step that it first took, though the
// other run may have gone on.
Path find_branch_point(const Path& output, const std::string& origin) {
  Path newest = model::find_checkpoint(origin);
  const std::vector<Segment> history = read_history(output);
  if (history.empty() || history.back().state.origin != origin || newest == origin) return newest;
  return model::step_folder(newest.parent_path(), history.back().state.progress.step);
}

// A rollback since the checkpoint is only in the history.
RunState with_latest_skips(const Start& start, const Path& output) {
  RunState state = start.state;
  const std::vector<Segment> history = read_history(output);
  if (history.empty() || history.back().state.origin != state.origin) return state;
  const RunState& latest = history.back().state;
  const std::vector<Change> changes = changes_between(latest.recipe, state.recipe);
  if (start.checkpoint ? std::ranges::none_of(changes, &Change::alters_blend) : changes.empty()) {
    state.skips = latest.skips;
    state.rollbacks = latest.rollbacks;
  }
  return state;
}

}  // namespace

std::string describe(const Change& change) {
  std::string text = fmt::format("{}: was {}, is now {}", change.key, change.before, change.after);
  if (change.reorders_samples()) {
    text += " (a new sample order: this epoch repeats some text and misses some)";
  }
  if (change.key == source_key) text += " (the weights stay those of the checkpoint)";
  return text;
}

Start find_start(const Path& output, const Recipe& recipe, const StartOptions& options,
                 runtime::Group& world) {
  model::Resumption own =
      model::newest_intact(world, model::checkpoints_folder(output), options.stall_seconds);
  Start start{.checkpoint = std::move(own.checkpoint), .damaged = std::move(own.damaged)};
  const std::string origin = options.resume_from.value_or("").string();
  const bool branches = !start.checkpoint && options.resume_from;
  const std::string branch_point = runtime::on_first_rank(world, [&] {
    if (!start.checkpoint && has_logged_a_save(output)) {
      throw InputError(
          "{}: the run's checkpoints are gone; put them back, or choose another output",
          model::checkpoints_folder(output).string());
    }
    return branches ? find_branch_point(output, origin).string() : "";
  });

  runtime::together(world, [&] {
    if (branches) start.checkpoint = model::Checkpoint::open(branch_point);
    if (!start.checkpoint) return;
    start.state = parse_state(start.checkpoint->state(), start.checkpoint->folder());
    // The command that made a branch also resumes it.
    if (options.resume_from && !branches && start.state.origin != origin) {
      throw InputError("{}: already holds another run; --resume-from needs a new output",
                       output.string());
    }
    if (const auto name = branches ? source_name_of(*start.checkpoint) : std::nullopt) {
      start.state.recipe[source_key] = name_seen_from(output, *name);
    }
    start.changes = changes_between(start.state.recipe, recipe);
    check_changes(start, recipe, options);
  });
  if (branches) start.state.origin = origin;
  apply_changes(start.changes, start.state);
  start.state.recipe = recipe;
  const auto latest_state = [&] { return format_state(with_latest_skips(start, output)); };
  start.state = parse_state(runtime::on_first_rank(world, latest_state), output);
  return start;
}

}  // namespace triax::train
