// How a model from Hugging Face asks to be sampled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/stored_model.h"
#include "model/infer/language_model.h"

namespace triax::model {

struct GenerationDefaults {
  Sampling sampling;
  bool greedy = false;  // if so, `sampling` is for a caller who asks to sample all the same
  std::optional<int64_t> max_tokens;
  std::vector<std::string> unsupported;  // keys that would change the text in transformers
};

// From generation_config.json, or else from config.json. Throws InputError.
GenerationDefaults read_generation_defaults(const StoredModel& model);

// What a user asks for. Those that are absent come from the model.
struct SamplingChoices {
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
};

GenerateOptions choose_options(const SamplingChoices& asked, const GenerationDefaults& defaults);

}  // namespace triax::model
