#include "model/infer/generation_defaults.h"

#include <algorithm>
#include <limits>

#include "model/hf/family.h"
#include "model/hf/hf_object.h"

namespace triax::model {
namespace {

double setting_between(const HfObject& file, const std::string& key, double fallback, double least,
                       double most) {
  if (!file.has(key)) return fallback;
  if (!file[key].is_number() || file[key] < least || file[key] > most) {
    file.refuse(key, fmt::format("is not a number from {} to {}", least, most));
  }
  return file[key].get<double>();
}

std::vector<std::string> unsupported_settings(const HfObject& file) {
  std::vector<std::string> keys;
  const auto add = [&](const nlohmann::json& neutral, std::initializer_list<const char*> names) {
    for (const char* key : names) {
      if (!file[key].empty() && file[key] != neutral) keys.emplace_back(key);
    }
  };
  add(1, {"num_beams", "typical_p", "guidance_scale"});
  add(0, {"no_repeat_ngram_size", "min_length", "min_new_tokens", "epsilon_cutoff", "eta_cutoff",
          "penalty_alpha"});
  add(nullptr, {"top_h", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens",
                "sequence_bias", "forced_bos_token_id", "forced_eos_token_id", "stop_strings"});
  return keys;
}

}  // namespace

GenerationDefaults read_generation_defaults(const StoredModel& model) {
  const HfObject file(
      model.companions, model.folder,
      model.companions.contains(hf_generation_file) ? hf_generation_file : hf_config_file);
  // transformers 4 leaves top_k out of the file when it has this value, its default.
  const double usual_top_k = file.boolean("do_sample", false) ? 50 : 0;
  const double top_k = setting_between(file, "top_k", usual_top_k, -1, 1e9);
  GenerationDefaults defaults{
      .sampling = {.temperature = setting_between(file, "temperature", 1, 0, 1e9),
                   .top_k = static_cast<int64_t>(std::max(top_k, 0.0)),
                   .top_p = std::max(setting_between(file, "top_p", 1, 0, 1),
                                     std::numeric_limits<double>::min()),
                   .min_p = setting_between(file, "min_p", 0, 0, 1),
                   .repetition_penalty = file.number("repetition_penalty", 1)},
      .greedy = !file.boolean("do_sample", true),
      .unsupported = unsupported_settings(file)};
  if (file.has("max_new_tokens")) defaults.max_tokens = file.size("max_new_tokens", 1);
  return defaults;
}

GenerateOptions choose_options(const SamplingChoices& asked, const GenerationDefaults& defaults) {
  const Sampling& own = defaults.sampling;
  const bool greedy = defaults.greedy && !asked.top_k && !asked.top_p && !asked.min_p;
  GenerateOptions options{
      .sampling = {
          .temperature = asked.temperature.value_or(greedy ? 0 : own.temperature),
          .top_k = asked.top_k.value_or(own.top_k),
          .top_p = asked.top_p.value_or(own.top_p),
          .min_p = asked.min_p.value_or(own.min_p),
          .repetition_penalty = asked.repetition_penalty.value_or(own.repetition_penalty)}};
  options.max_tokens = asked.max_tokens.value_or(defaults.max_tokens.value_or(options.max_tokens));
  return options;
}

}  // namespace triax::model
