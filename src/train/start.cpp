#include "train/start.h"

#include <algorithm>

#include "base/error.h"
#include "comm/host.h"
#include "train/run_folder.h"

namespace triax {
namespace {

void check_changes(const Start& start, const StartOptions& options) {
  const bool alters_shape = std::ranges::any_of(start.changes, &Change::alters_shape);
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

bool alters_batches(const Change& change) {
  return change.key == "train.global_batch" || change.key == "train.batch_ramp" ||
         change.key == "train.sequence_length";
}

// A rollback since the checkpoint is only in the history.
std::string with_latest_skips(const Start& start, const Path& output) {
  RunState state = start.state;
  const std::vector<Segment> history = read_history(output);
  if (!history.empty() && (start.checkpoint || history.back().state.recipe == state.recipe)) {
    state.skips = history.back().state.skips;
  }
  return format_state(state);
}

}  // namespace

std::string describe(const Change& change) {
  return fmt::format("{}: was {}, is now {}", change.key, change.before, change.after);
}

Start find_start(const Path& output, const Recipe& recipe, const StartOptions& options,
                 Group& world) {
  Resumption own = newest_intact(world, checkpoints_folder(output));
  Start start{.checkpoint = std::move(own.checkpoint), .damaged = std::move(own.damaged)};
  const std::string origin = options.resume_from.value_or("").string();
  const bool branches = !start.checkpoint && options.resume_from;
  const std::string branch_point =
      on_first_rank(world, [&] { return branches ? find_checkpoint(origin).string() : ""; });

  together(world, [&] {
    if (branches) start.checkpoint = Checkpoint::open(branch_point);
    if (!start.checkpoint) return;
    start.state = parse_state(start.checkpoint->state(), start.checkpoint->folder());
    // The command that made a branch also resumes it.
    if (options.resume_from && !branches && start.state.origin != origin) {
      throw InputError("{}: already holds another run; --resume-from needs a new output",
                       output.string());
    }
    start.changes = changes_between(start.state.recipe, recipe);
    check_changes(start, options);
  });
  if (branches) start.state.origin = origin;
  if (std::ranges::any_of(start.changes, alters_batches)) start.state.anchor = start.state.progress;
  start.state.recipe = recipe;
  start.state =
      parse_state(on_first_rank(world, [&] { return with_latest_skips(start, output); }), output);
  return start;
}

}  // namespace triax
