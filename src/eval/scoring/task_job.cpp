// The job of a task that has examples.
#include <algorithm>
#include <optional>
#include <utility>

#include "base/format.h"
#include "base/hash.h"
#include "base/progress.h"
#include "base/random.h"
#include "corpus/records/record_reader.h"
#include "corpus/tasks/prompts.h"
#include "eval/scoring/job.h"
#include "eval/scoring/requests.h"

namespace triax::eval {
namespace {

// Of the prompts, answers and labels, so that it does not depend on the files' format.
std::string hash_examples(const corpus::Task& task, std::span<const corpus::Example> examples) {
  RunningHash hash;
  for (const corpus::Example& example : examples) {
    for (const corpus::Candidate& text : corpus::build_candidates(task, example)) {
      hash.add(fmt::format("{} {} {} {}{}", example.label, text.context.size(),
                           text.continuation.size(), text.context, text.continuation));
    }
  }
  return hash.text();
}

class TaskJob : public EvalJob {
 public:
  TaskJob(EvalEntry entry, corpus::Task task) : entry_(std::move(entry)), task_(std::move(task)) {
    for (const Path& data : entry_.data) {
      std::ranges::move(corpus::read_examples(task_, data), std::back_inserter(examples_));
    }
    scored_ = std::span(examples_).first(
        std::min(std::ssize(examples_), entry_.limit.value_or(std::ssize(examples_))));
    if (entry_.limit && !task_.limit_across.empty()) {
      for (const size_t i : corpus::take_evenly(examples_, task_.limit_across, *entry_.limit)) {
        sample_.push_back(examples_[i]);
      }
      scored_ = sample_;
    }
    inputs_ = {.data = entry_.data, .data_hash = hash_examples(task_, scored_)};
    if (entry_.shots > 0) open_shots();
  }

  EvalResult blank_result() const override {
    EvalResult result{entry_.name.value_or(task_.name), task_.version, entry_.shots};
    for (const std::string& name : task_.metrics) result.metrics.push_back({name});
    result.inputs = inputs_;
    return result;
  }

  // Shots only lengthen the context, which may be cut, so they cannot make a request fail.
  void prepare(const EvalSetting& setting) override {
    setting_ = setting;
    inputs_.max_length = usable_length(entry_, setting);
    RequestBuilder builder = request_builder();
    for (const corpus::Example& example : scored_) {
      Slice unused;
      add_example(example, {}, builder, unused);
    }
  }

  void for_each_slice(const TakeSlice& take) const override {
    RequestBuilder builder = request_builder();
    const uint64_t key = derive_key(setting_->seed, "shots");
    Slice slice;
    int64_t size = 0;
    for (size_t i = 0; i < scored_.size(); ++i) {
      std::vector<const corpus::Example*> shots;
      if (pool_) shots = pool_->draw(scored_[i], entry_.shots, key);
      size += add_example(scored_[i], shots, builder, slice);
      if (size < slice_tokens && i + 1 < scored_.size()) continue;
      take(std::exchange(slice, {}),
           static_cast<double>(i + 1) / static_cast<double>(scored_.size()));
      size = 0;
    }
  }

 private:
  void open_shots() {
    const Path source = entry_.shots_from.value_or(entry_.data[0]);
    const bool apart = entry_.shots_from || corpus::has_shots_split(task_, source);
    if (apart) shots_ = corpus::read_examples(task_, source, corpus::Split::shots);
    pool_.emplace(apart ? shots_ : examples_);
    inputs_.shots_from = source;
    inputs_.shots_hash = hash_examples(task_, apart ? shots_ : examples_);
    int64_t available = pool_->size();
    for (const corpus::Example& example : scored_) {
      available = std::min(available, pool_->available_for(example));
    }
    if (entry_.shots > available) {
      throw InputError(
          "{}: has too few examples for {} shots, since an example is never among its own; use at "
          "most {}, or draw them from a larger set (--shots-from, or shots_from in a file)",
          source.string(), format_count(entry_.shots), format_count(available));
    }
    if (!apart) note(fmt::format("{}: the shots are other examples of the scored set", task_.name));
  }

  RequestBuilder request_builder() const {
    return {setting_->tokenizer, setting_->special, usable_length(entry_, *setting_)};
  }

  // Gives the memory that it took, in tokens.
  int64_t add_example(const corpus::Example& example, std::span<const corpus::Example* const> shots,
                      RequestBuilder& builder, Slice& slice) const {
    Slice::Item item{.example = {.place = example.place}};
    if (task_.has_choices()) item.example.label = example.label;
    int64_t size = 0;
    for (corpus::Candidate& text : corpus::build_candidates(task_, example, shots)) {
      BuiltWindows built = corpus::at_place(
          example.place, [&] { return builder.build_windows(text.context, text.continuation); });
      size += std::ssize(text.context) / 4;
      for (model::ScoreRequest& request : built.requests) {
        size += std::ssize(request.tokens);
        slice.requests.push_back(std::move(request));
      }
      item.example.truncated |= built.truncated;
      item.windows.push_back(std::ssize(built.requests));
      item.characters.push_back(count_characters(text.continuation) -
                                (task_.leading_space ? 1 : 0));
      item.example.answers.push_back({std::move(text), built.scored});
    }
    slice.items.push_back(std::move(item));
    return size;
  }

  EvalEntry entry_;
  corpus::Task task_;
  std::vector<corpus::Example> examples_;
  std::vector<corpus::Example> sample_;  // those within the limit, unless they are the first
  std::span<const corpus::Example> scored_;
  EvalInputs inputs_;
  std::vector<corpus::Example> shots_;  // unless they come from examples_
  std::optional<corpus::ShotPool> pool_;
  std::optional<EvalSetting> setting_;
};

}  // namespace

std::unique_ptr<EvalJob> open_task_job(const EvalEntry& entry, corpus::Task task) {
  return std::make_unique<TaskJob>(entry, std::move(task));
}

}  // namespace triax::eval
