#include "train/config/run_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "model/hf/family.h"
#include "model/load/model_files.h"
#include "model/load/open_model.h"
#include "train/config/layout_file.h"
#include "train/config/model_source.h"
#include "train/config/model_table.h"
#include "train/config/run_fields.h"

namespace triax::train {
namespace {

constexpr int most_thread_ranks = 1024;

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
  int64_t tokenizer_size = 0;
  if (named && !names_model(named, opened.name)) {
    const FoundModel found = locate_model(named, false, options.find_model);
    const model::Tokenizer tokenizer = model::find_tokenizer(found.folder);
    if (tokenizer.hash() != source->tokenizer.hash()) {
      if (!tokenizer.extends(source->tokenizer)) {
        named.refuse_value(
            "is not the tokenizer of model.from, nor that with added tokens; leave the key out");
      }
      config.tokenizer = found.name;
      source->tokenizer = tokenizer;
      tokenizer_size = tokenizer.vocab_size();
    }
  }
  config.model = read_continued_model(table, length, source->config, tokenizer_size);
  return source->tokenizer.limited_to(config.model.vocab);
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

void add_adapters(const Config& file, RunConfig& config) {
  if (!config.lora) return;
  if (!file["model"]["from"])
    file["lora"].refuse("[lora] needs model.from, the model that it adapts");
  if (config.optimizer.kind == OptimizerConfig::Kind::muon) {
    file["optimizer"]["kind"].refuse_value("does not train adapters; leave it or [lora] out");
  }
  config.model.lora = model::resolve_lora(file["lora"], *config.lora, config.model);
  config.lora = model::keys_of(*config.model.lora);
}

void add_router_losses(const Config& table, RunConfig& config) {
  if (config.model.block.mlp.experts.count > 0) {
    config.train.balance_loss = config.train.balance_loss.value_or(0.01);
    config.train.router_z_loss = config.train.router_z_loss.value_or(0);
    return;
  }
  for (const char* key : {"balance_loss", "router_z_loss"}) {
    if (table[key] && table[key].number(0) > 0) table[key].refuse_value("needs model.experts");
  }
}

void refuse_frozen_new_rows(const Config& file, const model::ModelConfig& model,
                            const model::ModelConfig& stored) {
  if (model.vocab == stored.vocab &&
      (model.rotates() || model.max_positions == stored.max_positions))
    return;
  file["lora"].refuse(
      "[lora] freezes the embeddings, so their new rows for tokens or positions would never learn; "
      "train without it");
}

// A run keeps the validation that it began with, though the defaults of these keys have changed.
void keep_stored_validation(const Config& table, const RunConfig& stored, RunConfig& config) {
  if (!table["split"]) config.data.split.kind = stored.data.split.kind;
  if (!table["tokens"]) config.validation.tokens = stored.validation.tokens;
}

// A source without a weight counts with its tokens, beside which a share or a percentage is
// nothing.
void refuse_mixed_weights(const Config& list, const std::vector<corpus::SourceSpec>& sources) {
  const auto is_share = [](const corpus::SourceSpec& s) {
    return s.weight > 0.0 && s.weight <= 100.0;
  };
  const auto bare =
      std::ranges::find_if(sources, [](const auto& source) { return !source.weight; });
  if (bare == sources.end() || std::ranges::none_of(sources, is_share)) return;
  list.list()[bare - sources.begin()].refuse(fmt::format(
      "source \"{}\" has no weight, but others have; give every source a weight, or none",
      bare->name));
}

// A run goes on as it began, and one that starts from a model takes that model's start token.
void choose_document_start(const std::optional<StoredSettings>& stored,
                           const std::optional<model::StoredModel>& source,
                           const model::Tokenizer& tokenizer, corpus::DataSpec& data) {
  if (stored) {
    if (stored->contains(start_token_key))
      data.start_token = std::stoi(stored->at(start_token_key));
  } else if (source) {
    data.start_token = source->special.start;
  } else {
    data.start_token = tokenizer.start_token();
    data.start_follows_files = true;
  }
}

}  // namespace

RunConfig read_outline(const Config& file, const FindModel& find_model) {
  RunConfig config = read_run_fields(file);
  config.model = read_shape(file, config.train.sequence_length, find_model);
  add_adapters(file, config);
  add_router_losses(file["train"], config);
  complete_layout(file["parallel"], std::nullopt, config);
  return config;
}

model::SpecialTokens Job::special_tokens() const {
  model::SpecialTokens special =
      source ? source->special
             : model::SpecialTokens{.end_of_document = tokenizer.end_of_document()};
  if (const auto id = dataset->start_token()) special.start = id;
  if (const auto id = dataset->end_of_document()) special.end_of_document = id;
  if (const corpus::ChatFormat* chat = dataset->chat_format())
    special.end_of_turn = chat->end_of_turn;
  return special;
}

model::Companions Job::companions() const {
  model::Companions files = source ? source->companions : model::Companions();
  if (const corpus::ChatFormat* chat = dataset->chat_format())
    files[model::hf_chat_template_file] = chat->chat_template;
  return files;
}

Job open_job(const Config& file, const JobOptions& options) {
  RunConfig config = read_run_fields(file);
  // These refuse an absent key, which a plan does without.
  file["output"].path();
  file["optimizer"]["lr"].number(0);
  file["data"]["sources"].list();
  const auto stored =
      options.stored ? options.stored : settings_to_resume(config.output, options.resume_from);
  std::optional<DType> stored_precision;
  if (stored) {
    const RunConfig before = stored_config(*stored, config.output);
    keep_stored_validation(file["validation"], before, config);
    stored_precision = before.precision;
  } else {
    refuse_mixed_weights(file["data"]["sources"], config.data.sources);
  }

  std::optional<model::StoredModel> source;
  model::Tokenizer tokenizer = read_model(file, options, config, source);
  add_adapters(file, config);
  add_router_losses(file["train"], config);
  if (config.lora) refuse_frozen_new_rows(file, config.model, source->config);
  complete_layout(file["parallel"], options.processes, config);
  check_expert_degree(file["parallel"], config);
  if (const int ranks = config.parallel.layout.ranks();
      !options.processes && ranks > most_thread_ranks) {
    file["parallel"].refuse(
        fmt::format("the layout has {} ranks, and one process runs at most {}; use mpirun", ranks,
                    most_thread_ranks));
  }
  choose_document_start(stored, source, tokenizer, config.data);
  config.data.vocab_size = tokenizer.usable_ids();
  config.data.tokenizer_hash = tokenizer.hash();
  auto dataset = std::make_shared<const corpus::Dataset>(config.data);
  config.has_conversations = dataset->has_conversations();
  return {std::move(config), std::move(tokenizer), std::move(dataset), std::move(source),
          nullptr,           stored_precision};
}

}  // namespace triax::train
