#include "train/loop/trial.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "model/hf/lora.h"
#include "model/hf/model_of.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/transports/checked_group.h"
#include "runtime/transports/threads/threads.h"
#include "runtime/transports/trace/trace.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;
using namespace runtime;
using namespace train;

// The places, in the whole matrix, of a slice's values.
std::vector<int64_t> places_of(const TensorSlice& slice) {
  std::vector<int64_t> places;
  for (int64_t row = slice.region.rows.begin; row < slice.region.rows.end; ++row) {
    for (int64_t col = slice.region.cols.begin; col < slice.region.cols.end; ++col) {
      places.push_back(row * slice.cols + col);
    }
  }
  return places;
}

// Puts whole matrices together from all ranks' shares.
class Assembly {
 public:
  void add(const ZeroStore& store, Tensor Shard::* member, Stream& stream) {
    const std::lock_guard lock(mutex_);
    for (const Shard& shard : store.shards()) {
      for (const TensorSlice& slice : shard.slices(shard.*member))
        add(slice, shard.primary, stream);
    }
  }

  Matrices finish() const {
    Matrices matrices;
    for (const auto& [name, cells] : cells_) {
      EXPECT_TRUE(std::ranges::all_of(cells, [](const Cell& cell) { return cell.primaries == 1; }))
          << name << " lacks a primary copy, or has two";
      EXPECT_TRUE(std::ranges::none_of(cells, &Cell::differs)) << "copies of " << name << " differ";
      for (const Cell& cell : cells) matrices[name].push_back(std::bit_cast<float>(cell.bits));
    }
    return matrices;
  }

 private:
  struct Cell {
    uint32_t bits = 0;
    int copies = 0;
    int primaries = 0;
    bool differs = false;
  };

  void add(const TensorSlice& slice, bool primary, Stream& stream) {
    std::vector<uint32_t> values(slice.values.size());
    stream.download(slice.values, values.data());
    std::vector<Cell>& cells = cells_[slice.name];
    cells.resize(slice.rows * slice.cols);
    const uint32_t* value = values.data();
    for (const int64_t place : places_of(slice)) {
      Cell& cell = cells[place];
      cell = {*value, cell.copies + 1, cell.primaries + primary,
              cell.differs || (cell.copies > 0 && cell.bits != *value)};
      ++value;
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::vector<Cell>> cells_;
};

void random_sample(const RunConfig& config, int step, int64_t index, Sample& sample) {
  const uint64_t key = random_bits(step, index);
  sample = {.document_starts = {0}};
  for (int32_t at = 0; at <= config.train.sequence_length; ++at) {
    sample.tokens.push_back(static_cast<int32_t>(random_bits(key, at) % config.model.vocab));
    const bool inside = at > 0 && at < config.train.sequence_length;
    if (inside && random_uniform(key + 1, at) < 0.1) sample.document_starts.push_back(at);
  }
  if (!config.has_conversations || index % 4 == 3) return;
  // Sequences have no learned token, one, or many. Every fourth is plain text.
  for (int32_t at = 0; at < config.train.sequence_length; ++at) {
    const bool learns =
        index % 4 == 0 ? random_uniform(key + 2, at) < 0.6 : index % 4 == 2 && at == 5;
    sample.targets.push_back(learns ? sample.tokens[at + 1] : -1);
  }
}

void set_initial_weights(const Trial& trial, Worker& worker, Stream& stream) {
  if (!trial.initial) return worker.optimizer().initialise(trial.config.seed, 1);
  const auto fill = [&](std::span<const TensorSlice> slices) {
    for (const TensorSlice& slice : slices) {
      std::vector<float> values;
      for (const int64_t place : places_of(slice))
        values.push_back(trial.initial(slice.name, place));
      std::vector<Bf16> rounded(values.size());
      std::ranges::transform(values, rounded.begin(), to_bf16);
      const bool rounds = slice.values.dtype == DType::bf16;
      stream.upload(rounds ? static_cast<void*>(rounded.data()) : values.data(), slice.values);
    }
  };
  fill(worker.optimizer().frozen_slices(false));
  worker.optimizer().start_from(fill);
}

TrialResult run_rank(const Trial& trial, Group& world, Device& device, Assembly& gradients,
                     Assembly& weights) {
  const RunConfig& config = trial.config;
  const int64_t batch = config.train.global_batch;
  const auto reader = [&](int step) -> ReadSample {
    return [&, step](int64_t index, Sample& sample) {
      trial.read ? trial.read(step, index, sample) : random_sample(config, step, index, sample);
    };
  };
  Mesh mesh(world, config.parallel.layout);
  TraceDevice trace(device.tuning());
  const int64_t bytes =
      measure_rank(config, mesh.coordinate, {{batch}, batch}, dry_run_on(trace)).reserved;
  const std::unique_ptr<Stream> stream = device.open_stream(std::max(1, config.parallel.threads));
  Worker worker(config, mesh, device, *stream, bytes);
  set_initial_weights(trial, worker, *stream);

  TrialResult result;
  for (int step = 0; step < trial.steps; ++step) {
    const int64_t tokens_before = step * batch * config.train.sequence_length;
    const auto pending =
        worker.start_gradients(worker.read_batch({0, batch}, reader(step)), tokens_before);
    stream->synchronize();
    const BatchLoss loss = pending();
    result.losses.push_back(loss.cross_entropy);
    if (step == 0) result.first_loss = loss;
    if (trial.alter_gradients) trial.alter_gradients(worker, *stream);
    if (step == 0) gradients.add(worker.store(), &Shard::gradient, *stream);
    result.norms.push_back(worker.optimizer().gradient_norm());
    worker.optimizer().update(trial.lr, result.norms.back(), step + 1);
    if (trial.validates_between_steps) worker.score({batch}, reader(step));
  }
  result.scores = worker.score({1, batch}, reader(0));
  worker.store().wait_for_weights();
  weights.add(worker.store(), &Shard::master, *stream);
  if (trial.steps > 0) {
    EXPECT_EQ(worker.arena().high_water(), bytes);
  }
  world.gather_bytes({});  // the checked groups compare their calls here
  return result;
}

void expect_relatively_close(const std::vector<double>& actual,
                             const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], expected[i], 1e-5 * expected[i]);
}

}  // namespace

Trial::Trial() {
  config.precision = DType::fp32;
  config.model = model_of("gpt2", {.layers = 5,
                                   .hidden = 32,
                                   .heads = 4,
                                   .kv_heads = 4,
                                   .mlp_hidden = 48,
                                   .vocab = 61,
                                   .max_positions = 17,
                                   .dropout = 0.1,
                                   .init_std = 0.1});
  config.document_mask = true;
  config.train = {.sequence_length = 12,
                  .global_batch = 7,
                  .micro_batch = 1,
                  .balance_loss = 0.1,
                  .router_z_loss = 0.01};
  // Adam magnifies the rounding error of a gradient that is about as small as epsilon.
  config.optimizer.epsilon = 1e-6;
  initial = [](const std::string& name, int64_t index) {
    const float value = (name.ends_with("norm.weight") ? 1.0F : 0.0F) +
                        0.15F * random_normal(derive_key(7, name), index);
    // Otherwise every sublayer would add as much as the embedding has, and so magnify rounding
    // errors.
    return name.ends_with("post_norm.weight") ? value / 8 : value;
  };
}

TrialResult run_trial(const Trial& trial) {
  const std::shared_ptr<Device> device = trial.device ? trial.device : make_cpu_device();
  const int ranks = trial.config.parallel.layout.ranks();
  Assembly gradients;
  Assembly weights;
  std::vector<TrialResult> results(ranks);
  run_thread_ranks(ranks, *device, 120, [&](Group& world) {
    const std::unique_ptr<Group> checked = make_checked_group(world, trial.config.seed);
    results[world.rank()] = run_rank(trial, *checked, *device, gradients, weights);
  });
  for (const TrialResult& other : results) {
    if (!other.norms.empty() && !std::isfinite(other.norms[0])) continue;
    EXPECT_EQ(other.losses, results[0].losses);
    EXPECT_EQ(other.norms, results[0].norms);
    EXPECT_EQ(other.scores, results[0].scores);
  }
  results[0].gradients = gradients.finish();
  results[0].weights = weights.finish();
  return results[0];
}

void add_adapters(ModelConfig& model, const std::vector<std::string>& targets) {
  model.lora = resolve_lora(Config::parse("", "lora"), {3, 4, targets}, model);
}

Trial on_one_rank(Trial trial) {
  trial.config.parallel = {};
  trial.config.train.micro_batch = trial.config.train.exact ? 1 : trial.config.train.global_batch;
  return trial;
}

std::string describe(const RunConfig& config) {
  const ParallelConfig& parallel = config.parallel;
  return fmt::format(
      "{} with {} key heads and {} experts, {}, {} with {} chunks, sequence parallel "
      "{}, zero {}, recompute {}, overlap {}, tied {}, batch {} in micro-batches of {}, muon {}",
      config.model.family, config.model.block.attention.kv_heads,
      config.model.block.mlp.experts.count, parallel.layout.describe(),
      schedule_names[static_cast<int>(parallel.schedule)], parallel.chunks,
      parallel.sequence_parallel, parallel.zero,
      recompute_names[static_cast<int>(parallel.recompute)], parallel.overlap,
      config.model.tie_embeddings, config.train.global_batch, config.train.micro_batch,
      config.optimizer.kind == OptimizerConfig::Kind::muon);
}

DryRun dry_run_on(Device& trace_device) { return {trace_device, make_trace_group}; }

double norm_of(const std::vector<float>& values) {
  return distance(values, std::vector<float>(values.size()));
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  EXPECT_EQ(a.size(), b.size());
  double sum = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) sum += std::pow(double{a[i]} - b[i], 2);
  return std::sqrt(sum);
}

void expect_close_gradients(const Matrices& actual, const Matrices& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  double whole = 0;
  for (const auto& [name, values] : expected) whole = std::hypot(whole, norm_of(values));
  ASSERT_GT(whole, 0);
  for (const auto& [name, values] : expected) {
    EXPECT_LE(distance(actual.at(name), values), 1e-5 * norm_of(values) + 1e-7 * whole) << name;
  }
}

void expect_close_weights(const Matrices& actual, const Matrices& expected, double lr,
                          double share) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, values] : expected) {
    std::vector<float> compared = actual.at(name);
    // The key bias has a true gradient of zero, which Adam turns into noise.
    if (name.ends_with("qkv.bias")) {
      const size_t hidden = expected.at("output.norm.weight").size();
      std::copy_n(&values[hidden], (values.size() - hidden) / 2, &compared[hidden]);
    }
    EXPECT_LE(distance(compared, values), share * lr * std::sqrt(values.size())) << name;
  }
}

void expect_close(const TrialResult& actual, const TrialResult& expected, double lr) {
  expect_close_gradients(actual.gradients, expected.gradients);
  expect_close_weights(actual.weights, expected.weights, lr, 1e-3);
  expect_relatively_close(actual.losses, expected.losses);
  expect_relatively_close(actual.norms, expected.norms);
  expect_relatively_close(actual.scores, expected.scores);
  expect_relatively_close({actual.first_loss.balance_loss, actual.first_loss.router_z_loss},
                          {expected.first_loss.balance_loss, expected.first_loss.router_z_loss});
  EXPECT_EQ(actual.first_loss.expert_load, expected.first_loss.expert_load);
}

void expect_like_one_rank(const Trial& trial) {
  SCOPED_TRACE(describe(trial.config));
  expect_close(run_trial(trial), run_trial(on_one_rank(trial)), trial.lr);
}

void expect_equal_bits(const TrialResult& actual, const TrialResult& expected) {
  EXPECT_EQ(actual.losses, expected.losses);
  EXPECT_EQ(actual.norms, expected.norms);
  for (const auto& [name, values] : expected.gradients) {
    EXPECT_TRUE(actual.gradients.at(name) == values) << name;
  }
  EXPECT_TRUE(actual.weights == expected.weights);
}

}  // namespace triax::testing
