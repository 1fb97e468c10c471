// The job of a task that has examples.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/hash.h"
#include "base/random.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/record_reader.h"
#include "corpus/tasks/prompts.h"
#include "eval/scoring/job.h"
#include "eval/scoring/requests.h"
#include "eval/scoring/rolling_windows.h"
#include "eval/scoring/shots.h"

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
    for (const bool truth : example.truths) hash.add(truth ? "1" : "0");
    for (const std::string& answer : example.answers) hash.add(answer);
  }
  return hash.text();
}

// As Python splits it at runs of white space, with an empty word at an end that has some.
int64_t count_words(std::string_view text) {
  int64_t words = 1;
  for (bool after_space = false; !text.empty();) {
    const Character next = first_character(text);
    const bool is_space = is_python_space(next.code);
    if (!std::exchange(after_space, is_space) && is_space) ++words;
    text.remove_prefix(next.bytes);
  }
  return words;
}

class TaskJob : public EvalJob {
 public:
  TaskJob(EvalEntry entry, corpus::Task task) : entry_(std::move(entry)), task_(std::move(task)) {
    if (!task_.whole_text.empty() && (shot_count() > 0 || entry_.chat == true)) {
      throw InputError("{}: scores whole texts, so it takes neither shots nor a chat template",
                       task_.name);
    }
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
    } else if (entry_.limit && !task_.group_by.empty()) {
      std::map<std::string, int64_t> taken;
      std::ranges::copy_if(
          examples_, std::back_inserter(sample_),
          [&](const corpus::Example& example) { return taken[example.group]++ < *entry_.limit; });
      scored_ = sample_;
    }
    inputs_ = {.chat = entry_.chat == true,
               .data = entry_.data,
               .data_hash = hash_examples(task_, scored_)};
    if (shot_count() == 0) return;
    shots_.emplace(entry_, task_, shot_count(), examples_, scored_);
    inputs_.shots_from = shots_->source();
    inputs_.shots_hash = hash_examples(task_, shots_->candidates());
  }

  EvalResult blank_result() const override {
    EvalResult result{entry_.name.value_or(task_.name), task_.version, shot_count()};
    for (const std::string& name : task_.metrics) result.metrics.push_back({name});
    result.inputs = inputs_;
    return result;
  }

  // Shots only lengthen the context, which may be cut, so they cannot make a request fail.
  void prepare(const EvalSetting& setting) override {
    setting_ = setting;
    inputs_.max_length = usable_length(entry_, setting);
    if (inputs_.chat) {
      if (!setting.chat_template)
        throw InputError("chat = true works only in triax eval; remove it");
      chat_ = setting.chat_template();
    }
    if (task_.generation && task_.generation->max_tokens >= inputs_.max_length) {
      throw InputError(
          "{}: its answers of up to {} tokens leave no room for a prompt within {}; lower "
          "generate.max_tokens with --set",
          task_.name, task_.generation->max_tokens, inputs_.max_length);
    }
    if (!task_.whole_text.empty()) return prepare_documents();
    RequestBuilder builder = request_builder();
    for (const corpus::Example& example : scored_) {
      Slice unused;
      add_example(example, {}, builder, unused);
    }
  }

  void for_each_slice(const TakeSlice& take) const override {
    if (!task_.whole_text.empty()) {
      RollingWindows windows(inputs_.max_length, opening_token(setting_->special), document_tokens_,
                             take);
      for (const DocumentPart& document : documents_) windows.add(document);
      return windows.flush();
    }
    RequestBuilder builder = request_builder();
    const uint64_t key = derive_key(setting_->seed, "shots");
    Slice slice;
    int64_t size = 0;
    for (size_t i = 0; i < scored_.size(); ++i) {
      std::vector<const corpus::Example*> shots;
      if (shots_) shots = shots_->before(scored_[i], key);
      size += add_example(scored_[i], shots, builder, slice);
      if (size < slice_tokens && i + 1 < scored_.size()) continue;
      take(std::exchange(slice, {}),
           static_cast<double>(i + 1) / static_cast<double>(scored_.size()));
      size = 0;
    }
  }

 private:
  int64_t shot_count() const { return entry_.shots.value_or(task_.shots); }

  void prepare_documents() {
    for (const corpus::Example& example : scored_) {
      const std::string& counted = example.field(task_.whole_text);
      std::vector<int32_t> tokens =
          setting_->tokenizer.encode(corpus::build_candidates(task_, example)[0].continuation);
      if (tokens.empty())
        throw InputError("{}: the text is empty; remove the record", example.place);
      document_tokens_ += std::ssize(tokens);
      documents_.push_back(
          {example.place, std::move(tokens), std::ssize(counted), true, count_words(counted)});
    }
  }

  RequestBuilder request_builder() const {
    return {setting_->tokenizer, setting_->special, usable_length(entry_, *setting_)};
  }

  struct Question {
    corpus::Candidate text;
    std::vector<int32_t> chat_tokens;  // of the context, if a template made it
  };

  // The description is the system's message, and each shot a turn. Answers have no leading space.
  std::vector<Question> questions_of(const corpus::Example& example,
                                     std::span<const corpus::Example* const> shots,
                                     RequestBuilder& builder) const {
    std::vector<Question> questions;
    if (!chat_) {
      for (corpus::Candidate& text : corpus::build_candidates(task_, example, shots))
        questions.push_back({std::move(text)});
      return questions;
    }
    const corpus::Dialogue dialogue = corpus::build_dialogue(task_, example, shots);
    const size_t space = task_.leading_space ? 1 : 0;
    model::Conversation opening;
    if (!dialogue.description.empty()) opening.add("system", dialogue.description);
    for (const corpus::Candidate& shot : dialogue.shots) {
      opening.add("user", shot.context);
      opening.add("assistant", shot.continuation.substr(space));
    }
    for (const corpus::Candidate& text : dialogue.candidates) {
      model::Conversation whole = opening;
      whole.add("user", text.context);
      questions.push_back({{chat_->text(whole, true), text.continuation.substr(space)},
                           builder.encode(*chat_, whole)});
    }
    return questions;
  }

  int64_t add_prompt(Slice::Item item, Question question, RequestBuilder& builder,
                     Slice& slice) const {
    std::vector<int32_t> tokens =
        chat_ ? std::move(question.chat_tokens) : builder.encode(question.text.context);
    const int64_t excess = std::ssize(tokens) + task_.generation->max_tokens - inputs_.max_length;
    item.example.truncated = excess > 0;
    tokens.erase(tokens.begin(), tokens.begin() + std::max<int64_t>(excess, 0));
    item.example.answers.push_back({std::move(question.text)});
    slice.items.push_back(std::move(item));
    slice.generation = &*task_.generation;
    return 2 * std::ssize(slice.prompts.emplace_back(std::move(tokens)));
  }

  // Gives the memory that it took, in tokens.
  int64_t add_example(const corpus::Example& example, std::span<const corpus::Example* const> shots,
                      RequestBuilder& builder, Slice& slice) const {
    Slice::Item item{.example = {.place = example.place,
                                 .group = example.group,
                                 .truths = example.truths,
                                 .right_answers = example.answers}};
    std::vector<Question> questions =
        corpus::at_place(example.place, [&] { return questions_of(example, shots, builder); });
    if (task_.generation)
      return add_prompt(std::move(item), std::move(questions[0]), builder, slice);
    if (task_.has_choices()) item.example.label = example.label;
    int64_t size = 0;
    for (Question& question : questions) {
      corpus::Candidate& text = question.text;
      BuiltWindows built = corpus::at_place(example.place, [&] {
        if (chat_) return builder.build_windows(std::move(question.chat_tokens), text.continuation);
        return builder.build_windows(text.context, text.continuation);
      });
      size += std::ssize(text.context) / 4;
      for (model::ScoreRequest& request : built.requests) {
        size += std::ssize(request.tokens);
        slice.requests.push_back(std::move(request));
      }
      item.example.truncated |= built.truncated;
      item.windows.push_back(std::ssize(built.requests));
      item.characters.push_back(count_characters(text.continuation) -
                                (task_.leading_space && !chat_ ? 1 : 0));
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
  std::vector<DocumentPart> documents_;  // of a task that scores whole texts
  int64_t document_tokens_ = 0;
  std::optional<Shots> shots_;
  std::optional<model::ChatTemplate> chat_;
  std::optional<EvalSetting> setting_;
};

}  // namespace

std::unique_ptr<EvalJob> open_task_job(const EvalEntry& entry, corpus::Task task) {
  return std::make_unique<TaskJob>(entry, std::move(task));
}

}  // namespace triax::eval
