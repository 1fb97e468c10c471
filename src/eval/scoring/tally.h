// The slices of an entry's work, and turning their scores into its metrics.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "eval/scoring/result.h"
#include "model/chat/chat_template.h"
#include "model/checkpoint/stored_model.h"
#include "model/infer/language_model.h"

namespace triax::eval {

// What prompts depend on, besides the entries.
struct EvalSetting {
  model::Tokenizer tokenizer;
  model::SpecialTokens special;
  int64_t max_positions = 0;                           // no request is longer, bar its last token
  uint64_t seed = 1234;                                // of the shots
  std::function<model::ChatTemplate()> chat_template;  // throws InputError if the model has none
};

// An entry's work comes in slices of requests, so that memory does not grow with its data.
struct Slice {
  // An example, or one window of a document.
  struct Item {
    ScoredExample example;            // without its scores
    std::vector<int64_t> windows;     // the requests of each answer
    std::vector<int64_t> characters;  // of each answer, for acc_norm
    bool ends_example = true;
  };

  std::vector<Item> items;
  std::vector<model::ScoreRequest> requests;  // of the items, in order

  // Or, for a task that generates, one prompt for each item.
  std::vector<std::vector<int32_t>> prompts;
  const corpus::Generation* generation = nullptr;
};

constexpr int64_t slice_tokens = int64_t{1} << 20;  // a slice ends once it has as many

// Takes each slice, and the share of the entry's work that ends with it.
using TakeSlice = std::function<void(Slice slice, double done)>;

using TakeExample = std::function<void(const ScoredExample&)>;

class Tally {
 public:
  // `blank` names the task and its metrics.
  explicit Tally(EvalResult blank);

  // Takes one score for each of the items' requests off the front, and gives the rest. `take` may
  // be empty.
  std::span<const model::Score> add(std::span<const Slice::Item> items,
                                    std::span<const model::Score> scores, const TakeExample& take);

  void add_generated(const Slice& slice, std::span<const model::Continuation> texts,
                     const TakeExample& take);

  EvalResult result() const;

 private:
  void judge(ScoredExample& example, const std::vector<int64_t>& characters);
  void count(ScoredExample& example, const TakeExample& take);
  EvalResult summarize(EvalResult result, const std::vector<size_t>* among) const;
  bool add_window(ScoredExample& window, bool ends_document);

  EvalResult result_;
  std::vector<std::vector<double>> values_;            // of each metric, for each example
  std::vector<bool> truncated_;                        // by example
  std::map<std::string, std::vector<size_t>> groups_;  // their examples
  ScoredExample::Answer document_;                     // its windows so far
  int64_t words_ = 0;
  double log_probability_ = 0;  // of all documents
};

}  // namespace triax::eval
