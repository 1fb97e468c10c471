// The result of one entry, and the ways to show it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace triax {

struct Metric {
  std::string name;
  double value = 0;
  std::optional<double> standard_error;  // NaN from a single example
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
};

// A JSON array on one line, with an object for each. What is not finite is null.
std::string results_json(std::span<const EvalResult> results);

// One line, such as "piqa acc 0.6289, wic (5 shots) acc 0.4922", with each one's first metric.
std::string results_summary(std::span<const EvalResult> results);

std::string results_table(std::span<const EvalResult> results);

}  // namespace triax
