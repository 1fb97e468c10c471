// What a run folder's logs say, also while the run goes on.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace triax::app::report {

struct LoggedRun {
  struct Step {
    int64_t number;
    double tokens;  // so far
    double batch_tokens;
    double loss;
    double gradient_norm;
    double lr;
    double tokens_per_second;
    std::vector<double> expert_load;  // by layer with experts
  };
  struct Estimate {
    double value;
    double error = 0;
  };
  using Curve = std::map<int64_t, Estimate>;  // by step

  Path folder;
  // Equal for runs whose validation losses are of the same samples.
  std::multiset<std::string> validation_text;
  std::vector<Step> steps;
  Curve validation;
  std::map<std::string, Curve> validation_by_set;
  std::map<std::string, Curve> evaluation;  // by task and metric
  std::map<int64_t, std::string> results;   // of each evaluation, as JSON
  // The steps of these events.
  std::vector<int64_t> restarts;
  std::vector<int64_t> rollbacks;
  std::vector<int64_t> skips;
  std::map<int64_t, double> flops_per_token;  // after each start; the first release logged none
  bool is_finished = false;
  int64_t damaged_lines = 0;

  double tokens_at(int64_t step) const;
};

LoggedRun read_logged_run(const Path& folder);

}  // namespace triax::app::report
