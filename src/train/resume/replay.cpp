#include "train/resume/replay.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "base/error.h"
#include "train/config/run_file.h"
#include "train/log/run_log.h"

namespace triax::train {
namespace {

// A later segment redoes the steps that it shares with an earlier one.
Segment segment_of(const Path& run, int64_t step) {
  const std::vector<Segment> history = read_history(run);
  if (history.empty()) throw InputError("{}: is not a run folder with a history", run.string());
  const auto newest_first = history | std::views::reverse;
  const auto found = std::ranges::find_if(
      newest_first, [&](const Segment& segment) { return segment.state.progress.step < step; });
  if (found == newest_first.end() || step > last_logged_step(run)) {
    throw InputError("{}: has no step {}; it has trained steps {} to {}", run.string(), step,
                     history.front().state.progress.step + 1, last_logged_step(run));
  }
  return *found;
}

Job reopen_job(const Path& run, const Segment& segment, const std::vector<std::string>& overrides,
               const FindModel& find_model) {
  const Config file = Config::parse(segment.config, run / "config.toml", overrides);
  const Config parallel = file["parallel"];
  const int64_t ranks =
      parallel["tensor"].integer(1) * parallel["pipeline"].integer(1) * parallel["data"].integer(1);
  Job job = open_job(file, {find_model, static_cast<int>(ranks), {}, segment.state.settings});
  auto changes = ResumeSettings(job.config, *job.dataset).changes_since(segment.state.settings);
  std::erase_if(changes, [](const Change& change) { return change.key == source_key; });
  if (!changes.empty()) {
    throw InputError("{}: {} is no longer what the step trained on", run.string(), changes[0].key);
  }
  return job;
}

// The learned tokens stand between ⟦ and ⟧, and a line ends each conversation.
std::string conversation_text(const corpus::Sample& sample, const model::Tokenizer& tokenizer) {
  std::vector<int32_t> edges = sample.document_starts;
  edges.push_back(static_cast<int32_t>(sample.targets.size()));
  std::string text;
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    const auto targets = std::span(sample.targets).subspan(edges[i], edges[i + 1] - edges[i]);
    if (std::ranges::max(targets) < 0) continue;  // padding
    text += tokenizer.token_bytes(sample.tokens[edges[i]]);
    bool learning = false;
    for (int32_t at = edges[i]; at < edges[i + 1]; ++at) {
      const int32_t target = sample.targets[at];
      if (std::exchange(learning, target >= 0) != (target >= 0)) text += learning ? "⟦" : "⟧";
      if (learning || at + 1 < edges[i + 1])
        text += tokenizer.token_bytes(learning ? target : sample.tokens[at + 1]);
    }
    text += learning ? "⟧\n" : "\n";
  }
  return text;
}

}  // namespace

std::vector<ReplayedSample> replay_step(const Path& run, int64_t step,
                                        const std::vector<std::string>& overrides,
                                        const FindModel& find_model) {
  const Segment segment = segment_of(run, step);
  const Job job = reopen_job(run, segment, overrides, find_model);
  const corpus::Dataset& dataset = *job.dataset;
  const int64_t length = job.config.train.sequence_length;
  const TrainingSchedule schedule(job.config.train, job.config.lr, epoch_tokens(dataset, length),
                                  segment.state.anchor);

  corpus::Blend blend(dataset.sources(), segment.state.blend);
  std::vector<corpus::Draw> draws;
  for (Progress at = segment.state.progress; at.step < step; ++at.step) {
    draws = draw_batch(blend, segment.state.skips, schedule.batch_size(at.tokens));
    at.tokens += std::ssize(draws) * length;
  }

  std::vector<ReplayedSample> samples;
  corpus::Sample sample;
  for (const corpus::Draw& draw : draws) {
    const corpus::SourceInfo& source = dataset.sources()[draw.source];
    dataset.read(draw.source, draw.index, sample);
    std::string text;
    if (sample.targets.empty()) {
      for (const int32_t id : sample.tokens) text += job.tokenizer.token_bytes(id);
    } else {
      text = conversation_text(sample, job.tokenizer);
    }
    samples.push_back({source.name, draw.index, draw.index / source.samples + 1, std::move(text)});
  }
  return samples;
}

}  // namespace triax::train
