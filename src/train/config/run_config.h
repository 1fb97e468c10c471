// A run file's content, checked and with its defaults filled in. docs/run-file.md lists the keys.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "corpus/tokens/dataset.h"
#include "model/hf/lora.h"
#include "model/layers/context.h"
#include "model/schedule/schedule.h"
#include "runtime/comm/mesh.h"
#include "runtime/device/choice.h"
#include "train/optim/optimizer.h"

namespace triax::train {

// A point in the run, in the unit that the user chose.
struct Milestone {
  enum class Unit { steps, tokens };
  Unit unit = Unit::steps;
  int64_t count = 0;
};

struct BatchRamp {
  int64_t start = 0;  // sequences
  int64_t step = 0;
  int64_t tokens = 0;
};

struct TrainConfig {
  Milestone length;
  std::optional<double> epochs;  // if set, it gives the length
  int64_t sequence_length = 0;
  int64_t global_batch = 0;
  int64_t micro_batch = 0;  // 0 until it is chosen
  std::optional<BatchRamp> batch_ramp;
  // Weights in the loss. Those of the routers are set only for a model with experts.
  double z_loss = 0;
  std::optional<double> balance_loss;
  std::optional<double> router_z_loss;
  bool exact = false;  // the same bits on every layout
  std::optional<int64_t> stop_after;
  std::optional<double> time_limit;  // seconds
  int64_t max_skipped_steps = 5;     // in a row
};

struct LrConfig {
  enum class Kind { cosine, linear, constant, wsd };
  Kind kind = Kind::cosine;
  double peak = 0;
  double least = 0;
  std::optional<Milestone> warmup_end;  // else 1% of the run
  std::optional<Milestone> decay_end;   // else the run's end
  double cooldown = 0.1;                // wsd: the share of decay_end in which the rate falls
};

struct ParallelConfig {
  static constexpr double default_timeout = 600;
  static constexpr int most_ranks = 1 << 20;

  runtime::Layout layout;
  model::ScheduleKind schedule = model::ScheduleKind::one_f_one_b;
  int chunks = 1;
  std::vector<int64_t> stage_layers;  // empty to balance the stages by cost
  bool sequence_parallel = false;
  int zero = 1;
  model::Recompute recompute = model::Recompute::none;
  bool overlap = true;
  int threads = 0;                   // 0 for a share of the cores
  double timeout = default_timeout;  // seconds
};

struct ValidationConfig {
  int64_t every = 250;
  int64_t tokens = 0;  // over all sets
};

struct EvaluationConfig {
  int64_t every = 0;
  std::optional<Path> suite;
  TomlText tasks;  // else their list, which the caller that adds the hook reads and sets
};

struct SaveConfig {
  int64_t every = 1000;
  int64_t keep = 0;  // 0 keeps all
  int64_t keep_every = 0;
  bool background = true;
};

struct SpikeGuardConfig {
  double factor = 1.5;  // over the median loss of the last `window` steps
  int64_t window = 50;
  int64_t skip_steps = 10;
  int64_t max_rollbacks = 10;
};

struct RunConfig {
  Path file;  // that it was read from
  Path output;
  uint64_t seed = 1234;
  runtime::DeviceChoice device = runtime::DeviceChoice::automatic;
  std::optional<DType> precision;  // absent for "auto", until the device decides
  model::ModelConfig model;
  // As model_name.h says. Both are set only if the tokenizer adds tokens to the model's own.
  std::optional<Path> from;
  std::optional<Path> tokenizer;
  corpus::DataSpec data;
  bool document_mask = false;
  bool has_conversations = false;       // no key: the token files say
  std::optional<model::LoraKeys> lora;  // as given; model.lora follows from it
  ValidationConfig validation;
  std::optional<EvaluationConfig> evaluation;
  TrainConfig train;
  OptimizerConfig optimizer;
  LrConfig lr;
  ParallelConfig parallel;
  SaveConfig save;
  std::optional<SpikeGuardConfig> spike_guard;

  DType dtype() const { return values_of(*precision); }  // of weights and activations
  bool masks_documents() const { return document_mask || has_conversations; }
  // An exact run reduces each sequence's gradients alone.
  int zero_stage() const { return train.exact ? std::max(parallel.zero, 2) : parallel.zero; }
};

// The keys of each table. The definitions are in run_fields.cpp.
void fields(FieldVisitor& visit, BatchRamp& c);
void fields(FieldVisitor& visit, TrainConfig& c);
void fields(FieldVisitor& visit, LrConfig& c);
void fields(FieldVisitor& visit, ParallelConfig& c);
void fields(FieldVisitor& visit, EvaluationConfig& c);
void fields(FieldVisitor& visit, SaveConfig& c);
void fields(FieldVisitor& visit, SpikeGuardConfig& c);
void fields(FieldVisitor& visit, RunConfig& c);

// What run files call the values of each enumeration, in its order.
inline const std::vector<std::string> lr_kind_names = {"cosine", "linear", "constant", "wsd"};
inline const std::vector<std::string> schedule_names = {"gpipe", "1f1b", "interleaved",
                                                        "zero-bubble"};
inline const std::vector<std::string> recompute_names = {"none", "selective", "full"};

}  // namespace triax::train
