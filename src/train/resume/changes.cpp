#include "train/resume/changes.h"

#include <algorithm>

#include "base/error.h"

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
      alters_shape ? "The model's shape, its tokenizer and the kind of optimizer cannot change; "
                     "choose another output."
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

// A source that the run has trained on, and whose text would now be validated on.
std::optional<std::string> leaking_source(const ResumePoint& point, const RunConfig& before,
                                          const corpus::Dataset& dataset) {
  const StoredSettings& stored = point.state.settings;
  std::vector<std::string> unchanged;
  for (const corpus::BlendPosition::Source& source : point.state.blend.sources) {
    const auto content = stored.find("data.sources." + source.name + ".content");
    if (content == stored.end()) continue;
    for (const Change& change : point.changes) {
      // Files that join a source move its split. Validation sources are used whole.
      const bool moves_split = change.key == content->first && change.after != Change::not_set &&
                               std::ranges::count(dataset.validation_sets(), change.after,
                                                  &corpus::SourceInfo::fingerprint) > 0;
      const bool is_validated =
          change.key.starts_with("validation.sources.") && change.after == content->second;
      if (source.taken > 0 && (moves_split || is_validated)) return source.name;
    }
    if (std::ranges::count(point.changes, content->first, &Change::key) == 0)
      unchanged.push_back(source.name);
  }
  return dataset.source_with_leak(unchanged, before.data.split, before.train.sequence_length);
}

// The rate goes on from where it was, unless the user has changed only how high it should be.
void anchor_lr(const ResumeRequest& request, const RunConfig& before, ResumePoint& point) {
  RunState& state = point.state;
  const int64_t tokens = state.progress.tokens;
  const LrConfig& now = request.config.lr;
  const bool only_sets_rates = std::ranges::all_of(point.changes, [](const Change& change) {
    return change.key == "optimizer.lr" || change.key == "lr_schedule.min_lr";
  });
  if (now.kind != before.lr.kind || before.lr.peak == 0) {
    state.lr_anchor = {};
  } else if (!only_sets_rates || state.lr_anchor.tokens > 0) {
    const int64_t epoch = epoch_tokens(request.dataset, before.train.sequence_length);
    const double lr = state.lr.value_or(
        TrainingSchedule(before.train, before.lr, epoch, state.anchor).lr(tokens));
    state.lr_anchor = {tokens, lr * now.peak / before.lr.peak};
  }
}

}  // namespace

void accept_changes(const ResumeRequest& request, ResumePoint& point) {
  if (point.changes.empty()) return;
  const Path folder = point.checkpoint->folder();
  check_changes(point, request);
  const RunConfig before = stored_config(point.state.settings, folder);
  if (const auto source = leaking_source(point, before, request.dataset)) {
    throw InputError(
        "{}: with these settings, validation would score text of source \"{}\" that the run has "
        "trained on. Keep the validation settings and that source's files as they were, and give "
        "new files a source of their own; or name unseen text in validation.sources",
        folder.string(), *source);
  }
  anchor_lr(request, before, point);
  apply_changes(point.changes, point.state);
}

}  // namespace triax::train
