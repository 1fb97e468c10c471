#include "train/config/run_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "model/checkpoint/model_files.h"
#include "model/hf/settings.h"
#include "model/load/open_model.h"
#include "train/config/layout_file.h"
#include "train/config/model_source.h"
#include "train/config/model_table.h"
#include "train/config/run_keys.h"

namespace triax::train {
namespace {

constexpr int most_thread_ranks = 1024;

// With these, no count of tokens or bytes can overflow.
constexpr int64_t most_steps = 1'000'000'000;
constexpr int64_t most_step_tokens = int64_t{1} << 30;
constexpr int64_t most_run_tokens = 1'000'000'000'000'000'000;

// PREFIXsteps or PREFIXtokens.
std::optional<Milestone> read_milestone(const Config& table, const std::string& prefix,
                                        int64_t least) {
  const Config steps = table[prefix + "steps"];
  const Config tokens = table[prefix + "tokens"];
  if (steps && tokens)
    tokens.refuse_value(fmt::format("and {}steps are both set; keep one", prefix));
  if (steps) return Milestone{Milestone::Unit::steps, steps.integer(least, most_steps)};
  if (tokens) return Milestone{Milestone::Unit::tokens, tokens.integer(least, most_run_tokens)};
  return std::nullopt;
}

TrainConfig read_train(const Config& table) {
  TrainConfig train;
  const std::optional<Milestone> length = read_milestone(table, "", 1);
  if (const Config epochs = table["epochs"]) {
    if (length) epochs.refuse_value("and steps or tokens are both set; keep one");
    epochs.number(0, 1e6);
    train.epochs = above_zero(epochs);
  } else if (!length) {
    table.refuse("one of train.steps, train.tokens and train.epochs is required");
  }
  train.length = length.value_or(Milestone());
  train.sequence_length = table["sequence_length"].integer(1, most_width);
  train.global_batch = table["global_batch"].integer(1, most_step_tokens / train.sequence_length);
  if (const Config size = table["micro_batch"])
    train.micro_batch = size.integer(1, train.global_batch);
  if (const Config ramp = table["batch_ramp"]) {
    train.batch_ramp = {.start = ramp["start"].integer(1, train.global_batch),
                        .step = ramp["step"].integer(1, most_step_tokens),
                        .tokens = ramp["tokens"].integer(1, most_run_tokens)};
  }
  if (const Config step = table["stop_after"]) train.stop_after = step.integer(1);
  if (const Config limit = table["time_limit"]) train.time_limit = limit.seconds();
  if (const Config steps = table["max_skipped_steps"]) train.max_skipped_steps = steps.integer(1);
  return train;
}

std::vector<corpus::SourceSpec> read_sources(const Config& list) {
  std::vector<corpus::SourceSpec> sources;
  const std::vector<Config> entries = list.list();
  for (const Config& entry : entries) {
    corpus::SourceSpec source{.name = entry["name"].text()};
    for (const corpus::SourceSpec& earlier : sources) {
      if (earlier.name == source.name) entry["name"].refuse_value("is used twice");
    }
    for (const Config& path : entry["paths"].list()) source.paths.push_back(path.path());
    if (const Config weight = entry["weight"]) source.weight = weight.number(0);
    sources.push_back(std::move(source));
  }
  return sources;
}

// All but the sources and what the tokenizer gives.
void read_data(const Config& file, RunConfig& config) {
  config.data = {.validation_fraction = 0.02,
                 .sequence_length = config.train.sequence_length,
                 .seed = config.seed};
  if (const Config mask = file["data"]["document_mask"]) config.document_mask = mask.boolean();

  const Config table = file["validation"];
  if (const Config sources = table["sources"]) {
    config.data.validation_sources = read_sources(sources);
    config.data.validation_fraction = 0;
  }
  if (const Config fraction = table["fraction"]) {
    config.data.validation_fraction = below_one(fraction);
    if (table["sources"] && config.data.validation_fraction > 0) {
      fraction.refuse_value("and validation.sources are both set; keep one");
    }
  }
  config.validation.tokens = 8 * config.train.global_batch * config.train.sequence_length;
  if (const Config every = table["every"]) config.validation.every = every.integer(1);
  if (const Config tokens = table["tokens"]) config.validation.tokens = tokens.integer(1);
}

OptimizerConfig read_optimizer(const Config& table) {
  OptimizerConfig optimizer;
  if (const Config betas = table["betas"]) {
    const std::vector<Config> pair = betas.list();
    if (pair.size() != 2) betas.refuse_value("must be two numbers, such as [0.9, 0.95]");
    optimizer.beta1 = below_one(pair[0]);
    optimizer.beta2 = below_one(pair[1]);
  }
  // Below fp32's range, a gradient of 0 would be divided by 0.
  if (const Config epsilon = table["eps"]) optimizer.epsilon = epsilon.number(1e-30, 1);
  if (const Config decay = table["weight_decay"]) optimizer.weight_decay = decay.number(0);
  if (const Config clip = table["clip_norm"]) optimizer.clip_norm = clip.number(0);
  return optimizer;
}

LrConfig read_lr(const Config& file) {
  const Config table = file["lr_schedule"];
  LrConfig lr{.peak = file["optimizer"]["lr"].number(0),
              .warmup_end = read_milestone(table, "warmup_", 0),
              .decay_end = read_milestone(table, "decay_", 1)};
  if (const Config kind = table["kind"]) lr.kind = LrConfig::Kind(kind.choice(lr_kind_names));
  lr.least = table["min_lr"] ? table["min_lr"].number(0, lr.peak) : lr.peak / 10;
  if (const Config cooldown = table["cooldown"]) {
    if (lr.kind != LrConfig::Kind::wsd) cooldown.refuse_value(R"(applies only to kind = "wsd")");
    lr.cooldown = cooldown.number(0, 1);
  }
  return lr;
}

SaveConfig read_save(const Config& table) {
  SaveConfig save;
  if (const Config every = table["every"]) save.every = every.integer(1);
  if (const Config keep = table["keep"]) save.keep = keep.integer(1);
  if (const Config every = table["keep_every"]) {
    if (save.keep == 0) every.refuse_value("needs checkpoint.keep; without it, all are kept");
    save.keep_every = every.integer(1);
  }
  if (const Config background = table["background"]) save.background = background.boolean();
  return save;
}

SpikeGuardConfig read_spike_guard(const Config& table) {
  SpikeGuardConfig guard;
  if (const Config factor = table["factor"]) guard.factor = factor.number(1);
  if (const Config window = table["window"]) guard.window = window.integer(1, 10'000);
  guard.skip_steps = std::min(guard.skip_steps, guard.window);
  if (const Config skip = table["skip_steps"]) guard.skip_steps = skip.integer(1, guard.window);
  if (const Config most = table["max_rollbacks"]) guard.max_rollbacks = most.integer(0);
  return guard;
}

EvaluationConfig read_evaluation(const Config& table, const SaveConfig& save) {
  EvaluationConfig evaluation{.every = table["every"] ? table["every"].integer(1) : save.every};
  if (const Config suite = table["suite"]) {
    if (table["tasks"]) suite.refuse_value("and evaluation.tasks are both set; keep one");
    evaluation.suite = suite.path();
  } else if (!table["tasks"]) {
    table.refuse("one of evaluation.tasks and evaluation.suite is required");
  }
  return evaluation;
}

void read_top_level(const Config& file, RunConfig& config) {
  config.file = file.file();
  if (const Config seed = file["seed"]) {
    config.seed = seed.integer(0, std::numeric_limits<int64_t>::max());
  }
  if (const Config device = file["device"]) {
    config.device = static_cast<runtime::DeviceChoice>(device.choice(runtime::device_names));
  }
  if (const Config precision = file["precision"]) {
    const std::optional<DType> choices[] = {std::nullopt, DType::fp32, DType::bf16};
    config.precision = choices[precision.choice({"auto", "fp32", "bf16"})];
  }
}

// Sets the model's shape, and the name of its source or its tokenizer.
model::Tokenizer read_model(const Config& file, const JobOptions& options, RunConfig& config,
                            std::optional<model::StoredModel>& source) {
  const Config table = file["model"];
  const Config named = file["data"]["tokenizer"];
  const int64_t length = config.train.sequence_length;
  if (!table["from"]) {
    const FoundModel found = locate_model(named, false, options.find_model);
    model::Tokenizer tokenizer = model::find_tokenizer(found.folder);
    config.tokenizer = found.name;
    config.model = read_new_model(table, length, tokenizer.vocab_size());
    return tokenizer;
  }
  ModelSource opened =
      open_source(table["from"], config.output, options.resume_from, options.find_model);
  config.from = opened.name;
  source = std::move(opened.model);
  config.model = read_continued_model(table, length, source->config);
  if (named && !names_model(named, opened.name)) {
    const Path folder = locate_model(named, false, options.find_model).folder;
    if (model::find_tokenizer(folder).hash() != source->tokenizer.hash()) {
      named.refuse_value("is not the tokenizer of model.from; leave the key out");
    }
  }
  return source->tokenizer;
}

// As read_model, but it fetches no weights, and no tokenizer if the file gives the vocabulary.
model::ModelConfig read_shape(const Config& file, int64_t length, const FindModel& find_model) {
  const Config table = file["model"];
  if (const Config from = table["from"]) {
    const Path folder = locate_model(from, false, find_model).folder;
    return read_continued_model(
        table, length,
        exists(folder / model::hf_config_file)
            ? model::parse_hf_config(model::read_companions(folder), folder)
            : model::open_model(locate_model(from, true, find_model).folder).config);
  }
  if (table["vocab"]) return read_new_model(table, length, 1);
  const Config named = file["data"]["tokenizer"];
  if (!named) table.refuse("one of model.vocab and data.tokenizer is required");
  try {
    const model::Tokenizer tokenizer =
        model::find_tokenizer(locate_model(named, false, find_model).folder);
    return read_new_model(table, length, tokenizer.vocab_size());
  } catch (const InputError& error) {
    if (exists(named.path())) throw;
    throw InputError("{}. With model.vocab, a plan needs no tokenizer", error.what());
  }
}

// What a job and a plan read alike, before the model.
RunConfig read_settings(const Config& file) {
  check_run_file_keys(file);
  RunConfig config;
  read_top_level(file, config);
  config.train = read_train(file["train"]);
  config.optimizer = read_optimizer(file["optimizer"]);
  config.save = read_save(file["checkpoint"]);
  if (const Config guard = file["spike_guard"]) config.spike_guard = read_spike_guard(guard);
  if (const Config table = file["evaluation"]) {
    config.evaluation = read_evaluation(table, config.save);
  }
  read_data(file, config);
  return config;
}

}  // namespace

RunConfig read_outline(const Config& file, const FindModel& find_model) {
  RunConfig config = read_settings(file);
  if (file["optimizer"]["lr"]) config.lr = read_lr(file);
  config.model = read_shape(file, config.train.sequence_length, find_model);
  config.parallel = read_parallel(file, config, std::nullopt);
  if (const Config sources = file["data"]["sources"]) config.data.sources = read_sources(sources);
  return config;
}

model::SpecialTokens Job::special_tokens() const {
  model::SpecialTokens special =
      source ? source->special
             : model::SpecialTokens{.end_of_document = tokenizer.end_of_document()};
  if (const auto id = dataset->end_of_document()) special.end_of_document = id;
  return special;
}

Job open_job(const Config& file, const JobOptions& options) {
  RunConfig config = read_settings(file);
  config.output = file["output"].path();
  config.lr = read_lr(file);

  std::optional<model::StoredModel> source;
  model::Tokenizer tokenizer = read_model(file, options, config, source);
  config.parallel = read_parallel(file, config, options.processes);
  if (const int ranks = config.parallel.layout.ranks();
      !options.processes && ranks > most_thread_ranks) {
    file["parallel"].refuse(
        fmt::format("the layout has {} ranks, and one process runs at most {}; use mpirun", ranks,
                    most_thread_ranks));
  }
  config.data.sources = read_sources(file["data"]["sources"]);
  config.data.vocab_size = tokenizer.vocab_size();
  config.data.tokenizer_hash = tokenizer.hash();
  auto dataset = std::make_shared<const corpus::Dataset>(config.data);
  return {std::move(config), std::move(tokenizer), std::move(dataset), std::move(source)};
}

}  // namespace triax::train
