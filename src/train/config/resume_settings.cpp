#include "train/config/resume_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/hf/family.h"
#include "train/config/model_name.h"
#include "train/config/run_fields.h"

namespace triax::train {

RunConfig stored_config(const StoredSettings& settings, const Path& source) {
  std::vector<std::string> assignments;
  for (const auto& [key, value] : settings) {
    if (key.find(".sources.") != std::string::npos || key.starts_with("model.")) continue;
    assignments.push_back(fmt::format("{}={}", key, value));
  }
  return read_run_fields(Config::parse("", source, assignments));
}

bool Change::is_source_content() const {
  return key.starts_with("data.sources.") && key.ends_with(".content");
}

bool Change::alters_batches() const {
  return key == "train.global_batch" || key == "train.batch_ramp" || key == "train.sequence_length";
}

bool Change::alters_blend() const { return key.starts_with("data.sources.") || reorders_samples(); }

bool Change::reorders_samples() const {
  return key == "seed" || key == "train.sequence_length" || key == "validation.fraction" ||
         key == "validation.split" ||
         (is_source_content() && before != not_set && after != not_set);
}

std::string Change::describe() const {
  std::string text = fmt::format("{}: was {}, is now {}", key, before, after);
  if (reorders_samples()) {
    text += " (a new sample order: this epoch repeats some text and misses some)";
  }
  if (key == source_key) text += " (the weights stay those of the checkpoint)";
  return text;
}

ResumeSettings::ResumeSettings(RunConfig config, const corpus::Dataset& dataset)
    : settings_(list_settings(fields_of(config))) {
  std::erase_if(settings_, [](const Setting& s) { return s.on_resume == OnResume::may_change; });
  RunConfig defaults{.model = model::find_family(config.model.family).model_without_sizes()};
  for (const Setting& initial : list_settings(fields_of(defaults))) {
    const auto own = std::ranges::find(settings_, initial.key, &Setting::key);
    if (own != settings_.end() && own->fallback.empty()) own->fallback = initial.value;
  }

  settings_.push_back({"data.tokenizer", config.data.tokenizer_hash, OnResume::fixed});
  if (config.from) settings_.push_back({source_key, name_seen_from(config.output, *config.from)});
  if (const auto id = dataset.start_token())
    settings_.push_back({start_token_key, std::to_string(*id)});
  add_sources("data.sources", dataset.sources());
  if (!config.data.validation_sources.empty()) {
    add_sources("validation.sources", dataset.validation_sets());
  }
}

void ResumeSettings::add_sources(const std::string& key,
                                 const std::vector<corpus::SourceInfo>& sources) {
  int place = 0;  // the blend breaks ties by it
  for (const corpus::SourceInfo& source : sources) {
    const std::string prefix = key + "." + source.name;
    settings_.push_back({prefix + ".place", std::to_string(++place)});
    settings_.push_back({prefix + ".weight", fmt::format("{}", source.weight)});
    settings_.push_back({prefix + ".content", source.fingerprint});
  }
}

StoredSettings ResumeSettings::stored() const {
  StoredSettings values;
  for (const Setting& setting : settings_) values[setting.key] = setting.value;
  return values;
}

std::vector<Change> ResumeSettings::changes_since(StoredSettings before) const {
  std::vector<Change> changes;
  for (const Setting& now : settings_) {
    std::string had = now.fallback.empty() ? Change::not_set : now.fallback;
    if (const auto entry = before.extract(now.key)) had = entry.mapped();
    if (had == now.value) continue;
    changes.push_back({now.key, had, now.value, now.on_resume == OnResume::fixed});
  }
  for (const auto& [key, had] : before) changes.push_back({key, had, Change::not_set});
  std::ranges::sort(changes, {}, &Change::key);
  return changes;
}

}  // namespace triax::train
