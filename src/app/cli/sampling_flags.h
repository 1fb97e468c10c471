// What the commands that sample share: their flags, and the size of a cache.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/command.h"
#include "model/infer/generation_defaults.h"

namespace triax::app {

struct SamplingFlags {
  model::SamplingChoices choices;
  std::vector<std::string> stop_strings;
};

// `before`, the flags above, and `after`. `max_tokens_help` differs among commands.
std::vector<Argument> with_sampling_arguments(SamplingFlags& flags, const char* max_tokens_help,
                                              std::vector<Argument> before,
                                              const std::vector<Argument>& after);

void check_sampling_flags(const SamplingFlags& flags);

// On the first rank: says which of the model's settings are not applied.
void note_unsupported(const model::GenerationDefaults& defaults);

// For the commands that keep one copy of the model and a cache, which is `--context` tokens long.
Argument context_argument(std::optional<int64_t>& context);
int64_t choose_context(std::optional<int64_t> given, const model::ModelConfig& model);

}  // namespace triax::app
