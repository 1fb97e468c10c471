// triax inspect: describes and verifies what triax stores, and shows what a step trained on.
#include <fmt/core.h>

#include <limits>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/train_hooks.h"
#include "base/format.h"
#include "base/terminal.h"
#include "corpus/tokens/token_file.h"
#include "model/hf/lora.h"
#include "model/load/adapters.h"
#include "model/load/model_files.h"
#include "model/load/open_model.h"
#include "train/config/run_state.h"
#include "train/resume/replay.h"

namespace triax::app {
namespace {

struct InspectFlags {
  std::string path;
  std::optional<int64_t> step;
  std::vector<std::string> overrides;
};

void print_fact(std::string_view name, const std::string& value) {
  fmt::print("{:<16}{}\n", name, value);
}

std::optional<Path> token_prefix_of(const Path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored) && !exists(corpus::token_path(path, ".idx"), ignored)) return {};
  for (const Path& prefix : {path, Path(path).replace_extension()}) {
    if (exists(corpus::token_path(prefix, ".idx"), ignored) ||
        exists(corpus::token_path(prefix, ".bin"), ignored)) {
      return prefix;
    }
  }
  return std::nullopt;
}

void inspect_tokens(const Path& prefix) {
  const corpus::TokenFile file(prefix);
  const auto& info = file.info();
  print_fact("token file", prefix.string());
  print_fact("documents", format_count(file.documents()));
  print_fact("tokens", format_count(file.tokens()));
  if (info && info->chat) print_fact("learned tokens", format_count(info->learned_tokens));
  print_fact("size", format_bytes(file.bytes()));
  print_fact("tokenizer", info ? fmt::format("{}, with {} ids", info->tokenizer_hash,
                                             format_count(info->vocab_size))
                               : "unknown: there is no .json");
  file.check_all(info ? info->vocab_size : std::numeric_limits<int32_t>::max());
  print_fact("verified", info ? "the index, every id and the checksum" : "the index");
}

void print_shape(const model::ModelConfig& model, const std::optional<model::LoraConfig>& lora) {
  print_fact("parameters", format_count(model.parameters()));
  print_fact("model", fmt::format("{} layers, hidden {}, {} heads, {} ids, {} positions",
                                  model.layers, model.hidden, model.block.attention.heads,
                                  model.vocab, model.max_positions));
  print_fact("family",
             fmt::format("{}, with {} key-value heads, an MLP of {} and {} embeddings",
                         model.family, model.block.attention.kv_heads, model.block.mlp.width,
                         model.tie_embeddings ? "tied" : "untied"));
  if (const model::ExpertConfig& experts = model.block.mlp.experts; experts.count > 0) {
    print_fact("experts",
               fmt::format("{} of {} for each token in {} layers, so {} parameters are active",
                           experts.per_token, experts.count, model.expert_layers(),
                           format_count(model.active_parameters())));
  }
  if (!lora) return;
  print_fact("adapters",
             fmt::format("{} parameters, rank {}, alpha {}, on {}",
                         format_count(model::adapter_parameters(*lora, model)), lora->rank,
                         lora->alpha, format_list(model::keys_of(*lora).targets, "and")));
}

void inspect_checkpoint(const Path& folder) {
  const model::Checkpoint checkpoint = model::Checkpoint::open(folder);
  const model::ModelConfig model = model::read_model_config(checkpoint);
  const train::RunState state = train::parse_state(checkpoint.state(), folder);
  int64_t bytes = 0;
  for (const model::SavedFile& file : checkpoint.manifest().files) bytes += file.bytes;

  print_fact("checkpoint", folder.string());
  print_fact("step", format_count(state.progress.step));
  print_fact("tokens", format_count(state.progress.tokens));
  print_shape(model, model.lora);
  print_fact("tokenizer", model::read_tokenizer(checkpoint).hash());
  for (const corpus::BlendPosition::Source& source : state.blend.sources) {
    print_fact("source", fmt::format("{}: weight {:.4g}, {} samples taken", source.name,
                                     source.weight, format_count(source.taken)));
  }
  for (const Range skip : state.skips) {
    print_fact("skipped", fmt::format("samples {} to {} of the blend", skip.begin, skip.end - 1));
  }
  print_fact("size", format_bytes(bytes));
  checkpoint.verify();
  if (model.lora)
    model::open_base(checkpoint, model::read_base_record(checkpoint).checksum).verify();
  print_fact("verified", "every byte");
}

void inspect_model(const model::StoredModel& model) {
  if (model.step) return inspect_checkpoint(model.folder);
  const auto print_token = [&](std::string_view role, std::optional<int32_t> id) {
    if (!id) return;
    print_fact(role, fmt::format("{} {}", *id, escape_controls(model.tokenizer.token_bytes(*id))));
  };
  print_fact("folder", model.folder.string());
  print_shape(model.config, model.adapter ? std::optional(model.adapter->config) : std::nullopt);
  print_fact("tokenizer", model.tokenizer.hash());
  print_token("start token", model.special.start);
  print_token("document end", model.special.end_of_document);
  for (const int32_t stop : model.special.stops) print_token("stop token", stop);
  print_fact("verified", "the settings, and each tensor's name, shape and type");
}

void inspect_step(const Path& run, int64_t step, const std::vector<std::string>& overrides) {
  const std::vector<train::ReplayedSample> samples =
      train::replay_step(run, step, overrides, find_model_folder);
  int number = 0;
  for (const train::ReplayedSample& sample : samples) {
    fmt::print("--- step {}, sequence {} of {}: source {}, sample {}, epoch {}\n{}\n", step,
               ++number, samples.size(), sample.source, sample.index, sample.epoch,
               escape_controls(sample.text));
  }
}

int run_inspect(const InspectFlags& flags) {
  const Path path = expand_home(flags.path);
  if (flags.step) {
    inspect_step(path, *flags.step, flags.overrides);
  } else if (const std::optional<Path> prefix = token_prefix_of(path)) {
    inspect_tokens(*prefix);
  } else {
    inspect_model(model::open_model(model::find_whole_model(flags.path)));
  }
  return 0;
}

}  // namespace

Command inspect_command() {
  const auto flags = std::make_shared<InspectFlags>();
  return {.name = "inspect",
          .summary = "Describe and verify a model or a token file, or show a step's text",
          .example = "triax inspect runs/small --step 120",
          .arguments =
              {{"path", &flags->path,
                "A run folder, a checkpoint, a Hugging Face folder, a Hub name or a token prefix",
                true},
               {"--step", &flags->step, "Print the text that this step of a run trained on"},
               {"--set", &flags->overrides, "With --step: KEY=VALUE, to say where data has moved"}},
          .run = [flags] { return run_inspect(*flags); }};
}

}  // namespace triax::app
