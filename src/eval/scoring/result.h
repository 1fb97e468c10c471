// The result of one entry, and the ways to show it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "corpus/tasks/prompts.h"
#include "model/infer/language_model.h"

namespace triax::eval {

struct Metric {
  std::string name;
  double value = 0;
  std::optional<double> standard_error;  // NaN from a single example
};

// What an entry was scored on.
struct EvalInputs {
  int64_t max_length = 0;
  bool chat = false;
  std::vector<Path> data;
  std::string data_hash;  // of the texts and labels that were scored
  std::optional<Path> shots_from;
  std::optional<std::string> shots_hash;  // of all that the shots were drawn from
};

// What was scored, and how.
struct ScoredModel {
  std::string name;  // as the user gave it
  std::optional<int64_t> step;
  Path folder;
  std::string weights_hash;
  std::string tokenizer_hash;
  int64_t context_length = 0;
  std::string_view precision;
};

struct EvalResult {
  std::string task;
  int64_t task_version = 0;
  int64_t shots = 0;
  int64_t examples = 0;
  int64_t truncated = 0;          // examples that lost the start of a prompt
  std::optional<int64_t> tokens;  // scored, by `perplexity`
  std::optional<int64_t> bytes;
  std::vector<Metric> metrics;
  EvalInputs inputs;
  std::vector<EvalResult> groups;  // such as MMLU's subjects
};

// One example's scores, or one document's.
struct ScoredExample {
  struct Answer {
    corpus::Candidate text;  // empty for a document
    int64_t tokens = 0;
    model::Score score;
  };

  int64_t index = 0;
  std::string place;
  bool truncated = false;
  std::optional<int64_t> label;  // among choices
  std::optional<int64_t> bytes;  // of a document
  int64_t words = 0;
  std::vector<Answer> answers;
  std::string group;
  std::vector<bool> truths;                // of each answer, if several may be right
  std::vector<std::string> right_answers;  // if one is generated; it is then the only answer's text
  std::vector<std::pair<std::string, double>> verdicts;  // by metric
};

std::string example_json(const ScoredExample& example);  // on one line

// What `triax eval --json` prints.
std::string report_json(const ScoredModel& model, int64_t seed,
                        std::span<const EvalResult> results);

// A JSON array on one line, with an object for each. What is not finite is null.
std::string results_json(std::span<const EvalResult> results);

// Each metric under a name such as "piqa/acc" or "piqa_5_shot/acc".
std::map<std::string, double> results_by_name(std::span<const EvalResult> results);

// One line, such as "piqa acc 0.6289, wic (5 shots) acc 0.4922", with each one's first metric.
std::string results_summary(std::span<const EvalResult> results);

std::string results_table(std::span<const EvalResult> results);

}  // namespace triax::eval
