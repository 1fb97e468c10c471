// Trains a tiny model for a few steps on thread ranks, and gathers whole matrices to compare.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "train/loop/reservation.h"
#include "train/loop/worker.h"

namespace triax::testing {

using Matrices = std::map<std::string, std::vector<float>>;

struct Trial {
  // Width 32, an odd vocabulary, dropout and document masks, so that little can hide.
  Trial();

  train::RunConfig config;
  int steps = 2;
  double lr = 0.01;
  std::shared_ptr<runtime::Device> device;  // null for the CPU
  bool validates_between_steps = false;
  // A weight's first value. The default has no zeros or ones; null gives the model's own.
  std::function<float(const std::string& name, int64_t index)> initial;
  std::function<void(int step, int64_t index, corpus::Sample& sample)>
      read;  // null for random tokens
  std::function<void(train::Worker& worker, runtime::Stream& stream)>
      alter_gradients;  // before the norm
};

struct TrialResult {
  std::vector<double> losses;
  train::BatchLoss first_loss;
  std::vector<double> norms;
  Matrices gradients;          // of the first step, before clipping
  Matrices weights;            // after the last
  std::vector<double> scores;  // of the first sequence and the rest of its batch, at the end
};

// Also expects that all copies of a value have equal bits, that each has one primary copy, and that
// each rank uses exactly the memory that its dry run found.
TrialResult run_trial(const Trial& trial);

// Of rank 3, on the named layers or else on all.
void add_adapters(model::ModelConfig& model, const std::vector<std::string>& targets = {});

// The same trial on one rank, in one micro-batch, with no option that saves memory.
Trial on_one_rank(Trial trial);

std::string describe(const train::RunConfig& config);

runtime::DryRun dry_run_on(runtime::Device& trace_device);

// Each gradient is within 1e-5 of its norm plus 1e-7 of the whole gradient's.
void expect_close_gradients(const Matrices& actual, const Matrices& expected);
// Each matrix is within `share` of a step of size `lr`, as a root mean square.
void expect_close_weights(const Matrices& actual, const Matrices& expected, double lr,
                          double share);
void expect_close(const TrialResult& actual, const TrialResult& expected, double lr);
void expect_like_one_rank(const Trial& trial);
void expect_equal_bits(const TrialResult& actual, const TrialResult& expected);

double norm_of(const std::vector<float>& values);
double distance(const std::vector<float>& a, const std::vector<float>& b);

}  // namespace triax::testing
