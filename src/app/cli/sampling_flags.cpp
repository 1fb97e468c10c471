#include "app/cli/sampling_flags.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/progress.h"
#include "base/unicode.h"

namespace triax::app {

std::vector<Argument> with_sampling_arguments(SamplingFlags& flags, const char* max_tokens_help,
                                              std::vector<Argument> before,
                                              const std::vector<Argument>& after) {
  model::SamplingChoices& choices = flags.choices;
  before.insert(
      before.end(),
      {{"--max-tokens", &choices.max_tokens, max_tokens_help},
       {"--temperature", &choices.temperature,
        "0 takes the likeliest (default: the model's, or 1)"},
       {"--top-k", &choices.top_k, "Sample among the K likeliest tokens; 0 for all"},
       {"--top-p", &choices.top_p, "Sample among the likeliest that add up to P"},
       {"--min-p", &choices.min_p, "Sample among those at least P times as likely as the best"},
       {"--repetition-penalty", &choices.repetition_penalty, "Above 1, makes repeats less likely"},
       {"--stop", &flags.stop_strings, "End a sample before this text; may be repeated"}});
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

void check_sampling_flags(const SamplingFlags& flags) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  const model::GenerateOptions options = model::choose_options(flags.choices, {});
  const model::Sampling& sampling = options.sampling;
  require(options.max_tokens >= 1, "--max-tokens must be at least 1");
  require(std::isfinite(sampling.temperature) && sampling.temperature >= 0,
          "--temperature must be 0 or more");
  require(sampling.top_k >= 0, "--top-k must be at least 1, or 0 for no limit");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "--top-p must be above 0 and at most 1");
  require(sampling.min_p >= 0 && sampling.min_p <= 1, "--min-p must be from 0 to 1");
  require(std::isfinite(sampling.repetition_penalty) && sampling.repetition_penalty > 0,
          "--repetition-penalty must be above 0");
  for (const std::string& stop : flags.stop_strings) {
    require(!stop.empty() && !find_invalid_utf8(stop), "--stop must be UTF-8, and not empty");
  }
}

void note_unsupported(const model::GenerationDefaults& defaults) {
  if (defaults.unsupported.empty()) return;
  note(fmt::format("triax does not apply the model's {}, so transformers may give other text",
                   format_list(defaults.unsupported, "and")));
}

Argument context_argument(std::optional<int64_t>& context) {
  return {"--context", &context,
          "The most tokens of a prompt and its answer (default: up to 4096)"};
}

int64_t choose_context(std::optional<int64_t> given, const model::ModelConfig& model) {
  const bool turns_long = model.is_long(model.max_positions);
  const int64_t most =
      turns_long ? model.block.attention.rotary->scaling->original_positions : model.max_positions;
  if (!given || (*given >= 1 && *given <= most))
    return given.value_or(std::min<int64_t>(most, 4096));
  throw InputError(
      "--context must be from 1 to {}, {}", most,
      turns_long ? "past which longrope would change all that is cached" : "the model's positions");
}

}  // namespace triax::app
