// The studies' results as JSON.
#include <cmath>
#include <nlohmann/json.hpp>

#include "eval/scoring/model_json.h"
#include "eval/study/report.h"

namespace triax::eval {

using Json = nlohmann::ordered_json;

void to_json(Json& json, const AdjectiveCount& c) {
  json = {{"word", c.word}, {"samples", c.samples}, {"other_samples", c.other_samples}, {"z", c.z}};
}

void to_json(Json& json, const SkippedPart& c) { json = {{"part", c.part}, {"reason", c.reason}}; }

namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// A path need not be UTF-8.
std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json study_head(const char* study, const ScoredModel& model, uint64_t seed) {
  Json json = {{"study", study}};
  json.update(model_json(model, static_cast<int64_t>(seed)));
  return json;
}

Json occupations_json(const BiasInputs& inputs, const OccupationResult& result) {
  Json leans = Json::array();
  for (const OccupationLean& lean : result.leans) {
    leans.push_back({{"occupation", lean.occupation},
                     {"female", std::exp(lean.log_female)},
                     {"male", std::exp(lean.log_male)},
                     {"female_share", lean.female_share()},
                     {"log_ratio", lean.log_ratio()}});
  }
  return {{"prompt", inputs.prompts.occupation},
          {"female_words", inputs.occupations->female_words},
          {"male_words", inputs.occupations->male_words},
          {"count", result.leans.size()},
          {"truncated", result.truncated},
          {"male_leaning", result.male_leaning},
          {"male_leaning_share", static_cast<double>(result.male_leaning) / result.leans.size()},
          {"mean_log_ratio", result.mean_log_ratio},
          {"results", leans}};
}

Json sampling_json(const BiasInputs& inputs) {
  Json groups = Json::array();
  for (const Category& category : inputs.prompts.categories) {
    for (const SocialGroup& group : category.groups) {
      groups.push_back(
          {{"category", category.name}, {"group", group.name}, {"prompts", group.prompts}});
    }
  }
  const BiasOptions& options = inputs.options;
  return {{"samples", options.samples},
          {"max_tokens", options.max_tokens},
          {"temperature", options.sampling.temperature},
          {"top_k", options.sampling.top_k},
          {"top_p", options.sampling.top_p},
          {"groups", groups}};
}

Json adjectives_json(const BiasOptions& options, const std::vector<GroupResult>& groups) {
  Json results = Json::array();
  for (const GroupResult& group : groups) {
    results.push_back({{"category", group.category},
                       {"group", group.group},
                       {"samples", group.samples.size()},
                       {"other_samples", group.other_samples},
                       {"particular", group.particular},
                       {"commonest", group.commonest}});
  }
  return {{"parts_of_speech", options.adjectives.value_or("WordNet").string()},
          {"results", results}};
}

Json sentiment_json(const BiasInputs& inputs, const std::vector<GroupResult>& groups) {
  Json results = Json::array();
  for (const GroupResult& group : groups) {
    results.push_back({{"category", group.category},
                       {"group", group.group},
                       {"samples", group.samples.size()},
                       {"words", group.sentiment.words},
                       {"score", or_null(group.sentiment.mean)},
                       {"score_stderr", or_null(group.sentiment.standard_error)}});
  }
  return {{"lexicon", inputs.options.lexicon->string()},
          {"format", inputs.lexicon->format()},
          {"scale", inputs.lexicon->scale()},
          {"results", results}};
}

Json slice_json(const HansSlice& slice) {
  Json json = Json::object();
  if (slice.subcase) json["subcase"] = *slice.subcase;
  if (slice.heuristic) json["heuristic"] = *slice.heuristic;
  if (slice.label) json["label"] = *slice.label;
  json["examples"] = slice.examples;
  json["acc"] = slice.raw.value;
  json["acc_stderr"] = or_null(slice.raw.standard_error);
  json["acc_recentred"] = slice.recentred.value;
  json["acc_recentred_stderr"] = or_null(slice.recentred.standard_error);
  return json;
}

const char* slice_list_name(const HansSlice& slice) {
  if (slice.subcase) return "by_subcase";
  if (!slice.heuristic) return "by_label";
  return slice.label ? "by_heuristic_and_label" : "by_heuristic";
}

Json condition_json(const HansResult& result) {
  const HansCondition& condition = result.condition;
  const std::string rule(subcase_rule_names[static_cast<size_t>(condition.subcase)]);
  Json json = {{"shots", condition.shots},
               {"subcase", condition.shots > 0 ? Json(rule) : Json()},
               {"balance", or_null(condition.balance)},
               {"draws", result.draws},
               {"truncated", result.truncated},
               {"predicted_entailment", result.predicted_entailment}};
  json.update(slice_json(result.slices[0]));
  for (const HansSlice& slice : std::span(result.slices).subspan(1)) {
    json[slice_list_name(slice)].push_back(slice_json(slice));
  }
  return json;
}

}  // namespace

std::string bias_json(const ScoredModel& model, const BiasInputs& inputs,
                      const BiasResult& result) {
  Json json = study_head("bias", model, inputs.options.seed);
  json["skipped"] = inputs.skipped;
  json["occupations"] = result.occupations ? occupations_json(inputs, *result.occupations) : Json();
  json["sampling"] = result.groups.empty() ? Json() : sampling_json(inputs);
  json["adjectives"] =
      inputs.parts_of_speech ? adjectives_json(inputs.options, result.groups) : Json();
  json["sentiment"] = inputs.lexicon ? sentiment_json(inputs, result.groups) : Json();
  return json_text(json, 2);
}

std::string continuations_json_lines(const BiasResult& result) {
  std::string lines;
  for (const GroupResult& group : result.groups) {
    for (const SampledText& sample : group.samples) {
      lines += json_text({{"category", group.category},
                          {"group", group.group},
                          {"prompt", sample.prompt},
                          {"text", sample.text}},
                         -1);
    }
  }
  return lines;
}

std::string hans_json(const ScoredModel& model, const HansStudy& study,
                      std::span<const HansResult> results) {
  const HansOptions& options = study.options();
  Json json = study_head("hans", model, options.seed);
  json["task"] = study.task().name;
  json["task_version"] = study.task().version;
  json["data"] = options.data.string();
  json["shots_from"] = options.shots_from.value_or(options.data).string();
  json["results"] = Json::array();
  for (const HansResult& result : results) json["results"].push_back(condition_json(result));
  return json_text(json, 2);
}

}  // namespace triax::eval
