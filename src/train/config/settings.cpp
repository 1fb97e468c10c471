#include "train/config/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/config.h"
#include "train/config/model_name.h"

namespace triax::train {
namespace {

// A run file's lines, in order.
class SettingList {
 public:
  struct Line {
    std::string table;
    std::string key;
    std::string value;  // TOML
    bool in_recipe;
  };

  void open_table(std::string name) { table_ = std::move(name); }

  // A setting that changes what the run computes.
  template <typename T>
  void recipe(std::string key, const T& value) {
    lines.push_back({table_, std::move(key), fmt::format("{}", value), true});
  }
  // One that may differ on a resume.
  template <typename T>
  void free(std::string key, const T& value) {
    lines.push_back({table_, std::move(key), fmt::format("{}", value), false});
  }

  void milestone(const std::string& prefix, const std::optional<Milestone>& point) {
    if (!point) return;
    recipe(prefix + (point->unit == Milestone::Unit::steps ? "steps" : "tokens"), point->count);
  }

  std::vector<Line> lines;

 private:
  std::string table_;
};

template <typename Enum>
std::string quoted_name(const std::vector<std::string>& names, Enum value) {
  return toml_string(names[static_cast<size_t>(value)]);
}

// Relative to the run folder, so that a project can move as a whole.
std::string quoted_path(const Path& path, const Path& output) {
  std::error_code error;
  const Path from_output = relative(path, output, error);
  return toml_string((error || from_output.empty() ? path : from_output).string());
}

std::string source_list(const std::vector<corpus::SourceSpec>& sources, const Path& output) {
  std::string text = "[\n";
  for (const corpus::SourceSpec& source : sources) {
    std::vector<std::string> paths;
    paths.reserve(source.paths.size());
    for (const Path& path : source.paths) paths.push_back(quoted_path(path, output));
    text += fmt::format("  {{ name = {}, paths = [{}]{} }},\n", toml_string(source.name),
                        fmt::join(paths, ", "),
                        source.weight ? fmt::format(", weight = {}", *source.weight) : "");
  }
  return text + "]";
}

void list_shape(const model::ModelConfig& model, SettingList& list) {
  list.recipe("family", quoted_name(model::family_names, model.family));
  list.recipe("layers", model.layers);
  list.recipe("hidden", model.hidden);
  list.recipe("heads", model.heads);
  list.recipe("kv_heads", model.kv_heads);
  list.lines.back().in_recipe = model.kv_heads != model.heads;
  list.recipe("mlp_hidden", model.mlp_hidden);
  list.recipe("vocab", model.vocab);
  list.recipe("max_positions", model.max_positions);
  list.recipe("tie_embeddings", model.tie_embeddings);
  list.recipe("norm_eps", model.norm_eps);
  if (model.rotates()) list.recipe("rope_theta", model.rope_theta);
  if (const auto& scaling = model.rope_scaling) {
    list.recipe(
        "rope_scaling",
        fmt::format(
            "{{ factor = {}, original_positions = {}, low_frequency = {}, high_frequency = {} }}",
            scaling->factor, scaling->original_positions, scaling->low_frequency,
            scaling->high_frequency));
  }
}

void list_model(const RunConfig& config, SettingList& list) {
  list.open_table("model");
  if (config.from) list.free("from", toml_string(name_seen_from(config.output, *config.from)));
  list_shape(config.model, list);
  list.recipe("dropout", config.model.dropout);
  if (!config.from) list.recipe("init_std", config.model.init_std);
}

void list_data(const RunConfig& config, SettingList& list) {
  list.open_table("data");
  if (const auto& name = config.tokenizer) {
    list.free("tokenizer", toml_string(name_seen_from(config.output, *name)));
  }
  list.free("sources", source_list(config.data.sources, config.output));
  list.recipe("document_mask", config.document_mask);
  list.open_table("validation");
  list.recipe("fraction", config.data.validation_fraction);
  if (!config.data.validation_sources.empty()) {
    list.free("sources", source_list(config.data.validation_sources, config.output));
  }
  list.recipe("every", config.validation.every);
  list.recipe("tokens", config.validation.tokens);
}

void list_evaluation(const EvaluationConfig& evaluation, const Path& output, SettingList& list) {
  list.open_table("evaluation");
  list.free("every", evaluation.every);
  if (evaluation.suite) return list.free("suite", quoted_path(*evaluation.suite, output));
  list.free("tasks", evaluation.tasks);
}

void list_train(const TrainConfig& train, SettingList& list) {
  list.open_table("train");
  if (train.epochs > 0) {
    list.recipe("epochs", train.epochs);
  } else {
    list.milestone("", train.length);
  }
  list.recipe("sequence_length", train.sequence_length);
  list.recipe("global_batch", train.global_batch);
  list.free("micro_batch", train.micro_batch);
  if (const auto& ramp = train.batch_ramp) {
    list.recipe("batch_ramp", fmt::format("{{ start = {}, step = {}, tokens = {} }}", ramp->start,
                                          ramp->step, ramp->tokens));
  }
  if (train.stop_after) list.free("stop_after", *train.stop_after);
  if (train.time_limit) list.free("time_limit", *train.time_limit);
  list.free("max_skipped_steps", train.max_skipped_steps);
}

void list_optimizer(const OptimizerConfig& optimizer, const LrConfig& lr, SettingList& list) {
  list.open_table("optimizer");
  list.recipe("lr", lr.peak);
  list.recipe("betas", fmt::format("[{}, {}]", optimizer.beta1, optimizer.beta2));
  list.recipe("eps", optimizer.epsilon);
  list.recipe("weight_decay", optimizer.weight_decay);
  list.recipe("clip_norm", optimizer.clip_norm);
  list.open_table("lr_schedule");
  list.recipe("kind", quoted_name(lr_kind_names, lr.kind));
  list.milestone("warmup_", lr.warmup_end);
  list.milestone("decay_", lr.decay_end);
  list.recipe("min_lr", lr.least);
  if (lr.kind == LrConfig::Kind::wsd) list.recipe("cooldown", lr.cooldown);
}

void list_parallel(const ParallelConfig& parallel, SettingList& list) {
  list.open_table("parallel");
  list.free("tensor", parallel.layout.tensor);
  list.free("pipeline", parallel.layout.pipeline);
  list.free("data", parallel.layout.data);
  list.free("pipeline_schedule", quoted_name(schedule_names, parallel.schedule));
  if (parallel.schedule == model::ScheduleKind::interleaved) list.free("chunks", parallel.chunks);
  if (!parallel.stage_layers.empty()) {
    list.free("stage_layers", fmt::format("[{}]", fmt::join(parallel.stage_layers, ", ")));
  }
  list.free("sequence_parallel", parallel.sequence_parallel);
  list.free("zero", parallel.zero);
  list.free("recompute", quoted_name(recompute_names, parallel.recompute));
  list.free("overlap", parallel.overlap);
  if (parallel.threads > 0) list.free("threads", parallel.threads);
  list.free("timeout", parallel.timeout);
}

void list_safeguards(const RunConfig& config, SettingList& list) {
  list.open_table("checkpoint");
  list.free("every", config.save.every);
  if (config.save.keep > 0) list.free("keep", config.save.keep);
  if (config.save.keep_every > 0) list.free("keep_every", config.save.keep_every);
  list.free("background", config.save.background);
  if (const auto& guard = config.spike_guard) {
    list.open_table("spike_guard");
    list.free("factor", guard->factor);
    list.free("window", guard->window);
    list.free("skip_steps", guard->skip_steps);
    list.free("max_rollbacks", guard->max_rollbacks);
  }
}

std::vector<SettingList::Line> list_settings(const RunConfig& config) {
  SettingList list;
  list.free("output", R"(".")");
  list.recipe("seed", config.seed);
  list.free("device", toml_string(runtime::device_names[static_cast<int>(config.device)]));
  list.recipe("precision", toml_string(name_of(*config.precision)));
  list_model(config, list);
  list_data(config, list);
  if (config.evaluation) list_evaluation(*config.evaluation, config.output, list);
  list_train(config.train, list);
  list_optimizer(config.optimizer, config.lr, list);
  list_parallel(config.parallel, list);
  list_safeguards(config, list);
  return list.lines;
}

void add_sources(const std::string& key, const std::vector<corpus::SourceInfo>& sources,
                 Recipe& recipe) {
  int place = 0;  // the blend breaks ties by it
  for (const corpus::SourceInfo& source : sources) {
    const std::string prefix = key + "." + source.name;
    recipe[prefix + ".place"] = std::to_string(++place);
    recipe[prefix + ".weight"] = fmt::format("{}", source.weight);
    recipe[prefix + ".content"] = source.fingerprint;
  }
}

}  // namespace

std::string resolved_config(const RunConfig& config) {
  std::string text(resolved_config_mark);
  std::string table;
  for (const SettingList::Line& line : list_settings(config)) {
    if (line.table != table) text += fmt::format("\n[{}]\n", table = line.table);
    text += fmt::format("{} = {}\n", line.key, line.value);
  }
  return text;
}

Recipe recipe_of(const RunConfig& config, const corpus::Dataset& dataset) {
  Recipe recipe = {{"data.tokenizer", config.data.tokenizer_hash}};
  for (const SettingList::Line& line : list_settings(config)) {
    if (line.in_recipe)
      recipe[line.table.empty() ? line.key : line.table + "." + line.key] = line.value;
  }
  if (config.from) recipe[source_key] = name_seen_from(config.output, *config.from);
  add_sources("data.sources", dataset.sources(), recipe);
  if (!config.data.validation_sources.empty()) {
    add_sources("validation.sources", dataset.validation_sets(), recipe);
  }
  return recipe;
}

Recipe shape_of(const model::ModelConfig& model) {
  SettingList list;
  list_shape(model, list);
  Recipe shape;
  for (const SettingList::Line& line : list.lines) shape[line.key] = line.value;
  return shape;
}

bool Change::alters_shape(const Recipe& recipe) const {
  std::set<std::string> harmless = {source_key,       "model.dropout",    "model.init_std",
                                    "model.norm_eps", "model.rope_theta", "model.rope_scaling"};
  if (recipe.contains("model.rope_theta")) harmless.insert("model.max_positions");
  return key == "data.tokenizer" || (key.starts_with("model.") && !harmless.contains(key));
}

bool Change::alters_batches() const {
  return key == "train.global_batch" || key == "train.batch_ramp" || key == "train.sequence_length";
}

bool Change::alters_blend() const { return key.starts_with("data.sources.") || reorders_samples(); }

bool Change::reorders_samples() const {
  const bool is_content = key.starts_with("data.sources.") && key.ends_with(".content");
  return key == "seed" || key == "train.sequence_length" || key == "validation.fraction" ||
         (is_content && before != not_set && after != not_set);
}

std::vector<Change> changes_between(const Recipe& before, const Recipe& after) {
  const auto value_in = [](const Recipe& recipe, const std::string& key) {
    return recipe.contains(key) ? recipe.at(key) : Change::not_set;
  };
  Recipe either = before;
  either.insert(after.begin(), after.end());
  std::vector<Change> changes;
  for (const auto& [key, value] : either) {
    Change change{key, value_in(before, key), value_in(after, key)};
    if (change.before != change.after) changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace triax::train
