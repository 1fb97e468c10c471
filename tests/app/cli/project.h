// A user's folder with text, a tokenizer, token files and a run file, and the program run in it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/support.h"

namespace triax::testing {

using Words = std::vector<std::string>;
using FlatJson = std::map<std::string, std::string>;  // from JSON pointer to JSON text
using Values = std::map<std::string, std::vector<float>>;

// run.toml trains for 12 steps, through a batch ramp, a warm-up and the end of an epoch of the
// source "small", with dropout and document masks.
class Project : public TemporaryFolder {
 public:
  Project();

  // `extra` words go as they are if they start with "--" or have no "=", and else after --set.
  Words train_words(const std::string& output, const Words& extra = {}) const;
  Outcome try_train(const std::string& output, const Words& extra = {}, int processes = 0) const;
  // Expects status 0.
  Outcome train(const std::string& output, const Words& extra = {}, int processes = 0) const;
  Outcome triax(const Words& words) const;

  // One field of each line of metrics.jsonl; NaN for null.
  std::vector<double> metric(const std::string& output, const std::string& field) const;
  // The lines of events.jsonl of one kind.
  std::vector<FlatJson> events(const std::string& output, const std::string& kind) const;
  std::vector<int64_t> saved_steps(const std::string& output) const;

  // Every file under the folder, with its content.
  std::map<Path, std::string> snapshot() const;

  // The logged numbers, the weights and the moments are equal bit for bit.
  void expect_same_run(const std::string& output, const std::string& expected) const;

  // Training into "run" gives one message and status 2, and makes or changes no file.
  void expect_refusal(const Words& settings, const std::string& message, int processes = 0) const;
};

int count_of(const std::string& text, const std::string& part);
FlatJson flatten_json(const std::string& text);

// All matrices of a run's newest checkpoint, or of a checkpoint.
Values read_values(const Path& model);

}  // namespace triax::testing
