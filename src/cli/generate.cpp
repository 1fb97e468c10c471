// triax generate: continues a prompt with a trained model.
#include "infer/generate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/progress.h"
#include "checkpoint/folder.h"
#include "checkpoint/model_files.h"
#include "cli/command.h"
#include "cli/launch.h"
#include "text/unicode.h"

namespace triax {
namespace {

struct GenerateFlags {
  std::string model;
  std::string prompt;
  GenerateOptions options;
  int64_t seed = 1234;
  std::string device = "auto";
  std::string precision = "fp32";
  int64_t tensor = 1;
  int64_t pipeline = 1;
};

// What all ranks of a process share.
struct Generation {
  Checkpoint checkpoint;
  Tokenizer tokenizer;
  ModelConfig model;
  std::vector<int32_t> prompt;
  std::optional<int32_t> end_of_document;
};

void check_generate_flags(const GenerateFlags& flags) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  const Sampling& sampling = flags.options.sampling;
  require(flags.options.max_tokens >= 1, "--max-tokens must be at least 1");
  require(std::isfinite(sampling.temperature) && sampling.temperature >= 0,
          "--temperature must be 0 or more");
  require(sampling.top_k >= 0, "--top-k must be at least 1, or 0 for no limit");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "--top-p must be above 0 and at most 1");
  require(flags.device != "cuda", "--device cuda is not supported yet; use cpu");
  require(flags.device == "auto" || flags.device == "cpu", "--device must be auto or cpu");
  require(flags.precision == "fp32" || flags.precision == "bf16" || flags.precision == "auto",
          "--precision must be fp32, bf16 or auto");
}

void check_generate_layout(const GenerateFlags& flags, const ModelConfig& model,
                           std::optional<int> processes) {
  if (flags.tensor < 1) throw InputError("--tensor must be at least 1");
  if (const auto fault = tensor_split_fault(model, flags.tensor)) {
    throw InputError("--tensor: {}", *fault);
  }
  if (flags.pipeline < 1 || flags.pipeline > model.layers) {
    throw InputError("--pipeline must be from 1 to the model's {} layers", model.layers);
  }
  if (processes && *processes != flags.tensor * flags.pipeline) {
    throw InputError("--tensor {} and --pipeline {} need {} processes, but {} were started",
                     flags.tensor, flags.pipeline, flags.tensor * flags.pipeline, *processes);
  }
}

Generation open_generation(const GenerateFlags& flags, std::optional<int> processes) {
  check_generate_flags(flags);
  const Checkpoint checkpoint = Checkpoint::open(find_checkpoint(expand_home(flags.model)));
  const ModelConfig model = read_model_config(checkpoint);
  check_generate_layout(flags, model, processes);
  const Tokenizer tokenizer = read_tokenizer(checkpoint);
  if (Utf8Stream().push(flags.prompt) != flags.prompt) throw InputError("--prompt is not UTF-8");
  std::vector<int32_t> prompt = tokenizer.encode(flags.prompt);
  std::optional<int32_t> end_of_document = read_end_of_document(checkpoint);
  if (!end_of_document) end_of_document = tokenizer.end_of_document();
  // In training, a document starts after the end of another.
  if (prompt.empty() && end_of_document) prompt = {*end_of_document};
  if (prompt.empty()) throw InputError("--prompt is empty, and the tokenizer has no <|endoftext|>");
  if (std::ssize(prompt) > model.max_positions) {
    throw InputError("--prompt has {} tokens, but the model sees at most {}; shorten it",
                     prompt.size(), model.max_positions);
  }
  return {checkpoint, tokenizer, model, std::move(prompt), end_of_document};
}

void generate_on_rank(const GenerateFlags& flags, const Generation& job,
                      const RankResources& rank) {
  const bool bf16 =
      flags.precision == "bf16" || (flags.precision == "auto" && rank.device.prefers_bf16());
  const int64_t room = job.model.max_positions - std::ssize(job.prompt);
  const DecoderConfig config{job.model, bf16 ? DType::bf16 : DType::fp32,
                             std::ssize(job.prompt) + std::min(room, flags.options.max_tokens)};
  Mesh mesh(rank.world, {static_cast<int>(flags.tensor), static_cast<int>(flags.pipeline), 1});
  const int64_t bytes = Decoder::measure(config, mesh, rank.dry_run);
  if (const int64_t free = available_memory(); bytes > free) {
    throw InputError("the model needs {} on a rank, and {} is free; try --precision bf16",
                     format_bytes(bytes), format_bytes(free));
  }
  const std::unique_ptr<Stream> stream = rank.device.open_stream(rank.cores);
  Decoder decoder(config, mesh, rank.device, *stream, bytes);
  decoder.load(job.checkpoint);

  const auto print = [&](const std::string& text) {
    if (rank.world.rank() != 0) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  GenerateOptions options = flags.options;
  options.seed = flags.seed;
  options.end_of_document = job.end_of_document;
  Utf8Stream text;
  print(flags.prompt);
  generate(decoder, job.tokenizer, job.prompt, options,
           [&](int32_t token) { print(text.push(job.tokenizer.token_bytes(token))); });
  print(text.finish() + "\n");
}

int run_generate(const GenerateFlags& flags) {
  std::optional<Generation> job;
  return launch_ranks(
      {.timeout_seconds = 600,
       .prepare =
           [&](std::optional<int> processes) {
             job = open_generation(flags, processes);
             return static_cast<int>(flags.tensor * flags.pipeline);
           },
       .run_rank = [&](const RankResources& rank) { generate_on_rank(flags, *job, rank); }});
}

}  // namespace

Command generate_command() {
  const auto flags = std::make_shared<GenerateFlags>();
  Sampling& sampling = flags->options.sampling;
  return {
      .name = "generate",
      .summary = "Continue a prompt with a trained model",
      .example = "triax generate runs/small --prompt \"Once upon a time\" --top-p 0.9",
      .arguments = {{"model", &flags->model, "A run folder or a checkpoint", true},
                    {"--prompt", &flags->prompt, "The text to continue; it may be empty", true},
                    {"--max-tokens", &flags->options.max_tokens, "The most to add (default: 100)"},
                    {"--temperature", &sampling.temperature, "0 takes the likeliest (default: 1)"},
                    {"--top-k", &sampling.top_k, "Sample among the K likeliest tokens"},
                    {"--top-p", &sampling.top_p, "Sample among the likeliest that add up to P"},
                    {"--seed", &flags->seed, "Of the sampling (default: 1234)"},
                    {"--device", &flags->device, "auto or cpu"},
                    {"--precision", &flags->precision, "fp32 (the default), bf16 or auto"},
                    {"--tensor", &flags->tensor, "Tensor-parallel ranks (default: 1)"},
                    {"--pipeline", &flags->pipeline, "Pipeline stages (default: 1)"}},
      .run = [flags] { return run_generate(*flags); }};
}

}  // namespace triax
