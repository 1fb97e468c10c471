#include "train/config/run_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/hf/family.h"
#include "train/config/model_name.h"
#include "train/config/peer_names.h"

namespace triax::train {
namespace {

using enum OnResume;

// With these, no count of tokens or bytes can overflow.
constexpr double most_steps = 1e9;
constexpr double most_step_tokens = 1 << 30;
constexpr double most_run_tokens = 1e18;

// PREFIXsteps or PREFIXtokens.
void milestone_fields(FieldVisitor& visit, const std::string& prefix, int least,
                      std::optional<Milestone>& point) {
  std::optional<int64_t> steps;
  std::optional<int64_t> tokens;
  if (point) (point->unit == Milestone::Unit::steps ? steps : tokens) = point->count;
  visit(prefix + "steps", steps, between(least, most_steps));
  visit(prefix + "tokens", tokens,
        between(least, most_run_tokens)
            .only_if(!steps, fmt::format("and {}steps are both set; keep one", prefix)));
  if (steps) point = {Milestone::Unit::steps, *steps};
  if (tokens) point = {Milestone::Unit::tokens, *tokens};
}

// A model's or a tokenizer's name is read by locate_model, which may download it.
TomlText name_text(const RunConfig& c, const std::optional<Path>& name) {
  return {name ? toml_string(name_seen_from(c.output, *name)) : ""};
}

void top_fields(FieldVisitor& visit, RunConfig& c) {
  visit("output", c.output, {}, may_change);
  visit("seed", c.seed, between(0, 0x1p63));
  visit("device", c.device, one_of(runtime::device_names), may_change);
  const std::vector<std::optional<DType>> precisions = {std::nullopt, DType::fp32, DType::bf16,
                                                        DType::int8};
  auto choice = std::ranges::find(precisions, c.precision) - precisions.begin();
  visit("precision", choice, one_of({"auto", "fp32", "bf16", "int8"}));
  c.precision = precisions[choice];
}

// A resume compares sources by their content, so their paths may change.
void data_fields(FieldVisitor& visit, RunConfig& c) {
  visit("tokenizer", name_text(c, c.tokenizer), {}, may_change);
  visit("sources", c.data.sources, {}, may_change);
  visit("document_mask", c.document_mask);
}

void validation_fields(FieldVisitor& visit, RunConfig& c) {
  visit("sources", c.data.validation_sources, {}, may_change);
  visit("fraction", c.data.split.fraction,
        below_one().by_default(c.data.validation_sources.empty() ? 0.02 : 0));
  visit("split", c.data.split.kind, one_of({"spread", "end"}));
  visit("every", c.validation.every, at_least(1));
  visit("tokens", c.validation.tokens, at_least(1).by_default(128 * c.train.sequence_length));
}

// In the order in which defaults depend on each other.
void table_fields(FieldVisitor& visit, RunConfig& c) {
  visit("data", [&](FieldVisitor& table) { data_fields(table, c); });
  visit("train", c.train);
  visit("validation", [&](FieldVisitor& table) { validation_fields(table, c); });
  visit("evaluation", c.evaluation, {}, may_change);
  visit("optimizer", [&](FieldVisitor& table) {
    table("lr", c.lr.peak, at_least(0));
    fields(table, c.optimizer);
  });
  visit("lora", c.lora);
  visit("lr_schedule", c.lr);
  visit("parallel", c.parallel, {}, may_change);
  visit("checkpoint", c.save, {}, may_change);
  visit("spike_guard", c.spike_guard, {}, may_change);
  visit("plan", [](FieldVisitor& table) { table("stack", TomlText()); });
}

void refuse_repeated_names(const Config& list, const std::vector<corpus::SourceSpec>& sources) {
  for (auto source = sources.begin(); source != sources.end(); ++source) {
    if (std::ranges::find(sources, source->name, &corpus::SourceSpec::name) == source) continue;
    list.list()[source - sources.begin()]["name"].refuse_value("is used twice");
  }
}

// The rules that concern several keys.
void check_across_keys(const Config& file, const RunConfig& c) {
  if (c.train.length.count == 0 && !c.train.epochs) {
    file["train"].refuse("one of train.steps, train.tokens and train.epochs is required");
  }
  if (c.train.batch_ramp) file["train"]["batch_ramp"]["start"].integer(1, c.train.global_batch);
  if (const Config least = file["lr_schedule"]["min_lr"]; least && file["optimizer"]["lr"]) {
    least.number(0, c.lr.peak);
  }
  refuse_repeated_names(file["data"]["sources"], c.data.sources);
  refuse_repeated_names(file["validation"]["sources"], c.data.validation_sources);
  if (!c.data.validation_sources.empty() && c.data.split.fraction > 0) {
    file["validation"]["fraction"].refuse_value("and validation.sources are both set; keep one");
  }
  const Config evaluation = file["evaluation"];
  if (evaluation["suite"] && evaluation["tasks"]) {
    evaluation["suite"].refuse_value("and evaluation.tasks are both set; keep one");
  }
  if (evaluation && !evaluation["suite"] && !evaluation["tasks"]) {
    evaluation.refuse("one of evaluation.tasks and evaluation.suite is required");
  }
}

}  // namespace

void fields(FieldVisitor& visit, BatchRamp& c) {
  visit("start", c.start, at_least(1).required());
  visit("step", c.step, between(1, most_step_tokens).required());
  visit("tokens", c.tokens, between(1, most_run_tokens).required());
}

void fields(FieldVisitor& visit, TrainConfig& c) {
  std::optional<Milestone> length;
  if (c.length.count > 0) length = c.length;
  milestone_fields(visit, "", 1, length);
  c.length = length.value_or(Milestone());
  visit("epochs", c.epochs,
        above_zero(1e6).only_if(!length, "and steps or tokens are both set; keep one"));
  visit("sequence_length", c.sequence_length, between(1, model::most_width).required());
  const double most_sequences = most_step_tokens / std::max<double>(1, c.sequence_length);
  visit("global_batch", c.global_batch, between(1, most_sequences).required());
  visit("micro_batch", c.micro_batch, between(1, c.global_batch), may_change);
  visit("batch_ramp", c.batch_ramp);
  visit("z_loss", c.z_loss, between(0, 1));
  visit("balance_loss", c.balance_loss, between(0, 100));
  visit("router_z_loss", c.router_z_loss, between(0, 1));
  visit("exact", c.exact, {}, may_change);
  visit("stop_after", c.stop_after, at_least(1), may_change);
  visit("time_limit", c.time_limit, duration(), may_change);
  visit("max_skipped_steps", c.max_skipped_steps, at_least(1), may_change);
}

void fields(FieldVisitor& visit, LrConfig& c) {
  visit("kind", c.kind, one_of(lr_kind_names));
  milestone_fields(visit, "warmup_", 0, c.warmup_end);
  milestone_fields(visit, "decay_", 1, c.decay_end);
  visit("min_lr", c.least, at_least(0).by_default(c.peak / 10));
  visit("cooldown", c.cooldown,
        between(0, 1).only_if(c.kind == LrConfig::Kind::wsd, R"(applies only to kind = "wsd")"));
}

void fields(FieldVisitor& visit, ParallelConfig& c) {
  visit("tensor", c.layout.tensor, between(1, ParallelConfig::most_ranks));
  visit("pipeline", c.layout.pipeline, between(1, ParallelConfig::most_ranks));
  visit("data", c.layout.data, between(1, ParallelConfig::most_ranks));
  visit("context", c.layout.context, between(1, ParallelConfig::most_ranks));
  visit("expert", c.layout.expert, between(1, ParallelConfig::most_ranks));
  visit("pipeline_schedule", c.schedule, one_of(schedule_names));
  const bool is_interleaved = c.schedule == model::ScheduleKind::interleaved;
  visit("chunks", c.chunks, between(1, 1024).by_default(is_interleaved ? 2 : 1));
  visit("stage_layers", c.stage_layers, between(1, 10'000));
  visit("sequence_parallel", c.sequence_parallel);
  visit("zero", c.zero, between(0, 3));
  visit("recompute", c.recompute, one_of(recompute_names));
  visit("overlap", c.overlap);
  visit("threads", c.threads, between(1, 4096));
  visit("timeout", c.timeout, duration());
}

void fields(FieldVisitor& visit, EvaluationConfig& c) {
  visit("every", c.every, at_least(1));
  visit("tasks", c.tasks);
  visit("suite", c.suite);
}

void fields(FieldVisitor& visit, SaveConfig& c) {
  visit("every", c.every, at_least(1));
  visit("keep", c.keep, at_least(1));
  visit("keep_every", c.keep_every,
        at_least(1).only_if(c.keep > 0, "needs checkpoint.keep; without it, all are kept"));
  visit("background", c.background);
}

void fields(FieldVisitor& visit, SpikeGuardConfig& c) {
  visit("factor", c.factor, at_least(1));
  visit("window", c.window, between(1, 10'000));
  visit("skip_steps", c.skip_steps,
        between(1, c.window).by_default(std::min<int64_t>(10, c.window)));
  visit("max_rollbacks", c.max_rollbacks, at_least(0));
}

void model_fields(FieldVisitor& visit, model::ModelConfig& c, bool is_new) {
  fields(visit, c);
  visit("dropout", c.dropout, below_one());
  visit("init_std", c.init_std,
        at_least(0)
            .by_default(std::sqrt(1 / (3 * std::max<double>(1, c.hidden))))
            .only_if(is_new, "has no effect, since model.from gives the weights; leave it out"));
}

void fields(FieldVisitor& visit, RunConfig& c) {
  top_fields(visit, c);
  visit("model", [&](FieldVisitor& table) {
    table("from", name_text(c, c.from), {}, may_change);
    model_fields(table, c.model, !c.from);
  });
  table_fields(visit, c);
}

std::vector<std::string> run_file_keys() {
  RunConfig config;
  return list_keys(fields_of(config));
}

RunConfig read_run_fields(const Config& file) {
  file.allow_only(run_file_keys(), peer_names);
  RunConfig config{.file = file.file()};
  read_fields(file, [&](FieldVisitor& visit) {
    top_fields(visit, config);
    table_fields(visit, config);
  });
  check_across_keys(file, config);
  config.data.sequence_length = config.train.sequence_length;
  config.data.seed = config.seed;
  if (config.evaluation && config.evaluation->every == 0) {
    config.evaluation->every = config.save.every;
  }
  return config;
}

std::string resolved_config(RunConfig config) {
  return std::string(resolved_config_mark) +
         settings_toml(list_settings(fields_of(config), config.output));
}

}  // namespace triax::train
