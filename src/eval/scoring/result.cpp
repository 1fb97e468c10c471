#include "eval/scoring/result.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/format.h"
#include "base/version.h"
#include "eval/scoring/model_json.h"

namespace triax::eval {
namespace {

using ResultJson = nlohmann::ordered_json;

// A file's name need not be UTF-8.
std::string json_text(const ResultJson& json, int indent = -1) {
  return json.dump(indent, ' ', false, ResultJson::error_handler_t::replace);
}

std::string recorded_name(const Path& data) {
  return names_hub_data(data) ? data : absolute(data).lexically_normal();
}

ResultJson inputs_json(const EvalInputs& inputs) {
  if (inputs.data.empty()) return {{"data_hash", inputs.data_hash}};  // of a mean
  ResultJson json = {{"max_length", inputs.max_length}};
  for (const Path& path : inputs.data) json["data"].push_back(recorded_name(path));
  json["data_hash"] = inputs.data_hash;
  if (inputs.chat) json["chat"] = true;
  if (inputs.shots_from) json["shots_from"] = recorded_name(*inputs.shots_from);
  if (inputs.shots_hash) json["shots_hash"] = *inputs.shots_hash;
  return json;
}

ResultJson results_array(std::span<const EvalResult> results) {
  ResultJson all = ResultJson::array();
  for (const EvalResult& result : results) {
    ResultJson json = {{"task", result.task},
                       {"task_version", result.task_version},
                       {"shots", result.shots},
                       {"examples", result.examples},
                       {"truncated", result.truncated}};
    if (result.tokens) json["tokens"] = *result.tokens;
    if (result.bytes) json["bytes"] = *result.bytes;
    for (const Metric& metric : result.metrics) {
      json[metric.name] = metric.value;
      if (metric.standard_error) json[metric.name + "_stderr"] = *metric.standard_error;
    }
    if (!result.inputs.data_hash.empty()) json.update(inputs_json(result.inputs));
    if (!result.groups.empty()) json["groups"] = results_array(result.groups);
    all.push_back(std::move(json));
  }
  return all;
}

std::string format_metric(double value) {
  return value < 1e7 ? fmt::format("{:.4f}", value) : fmt::format("{:.3e}", value);
}

}  // namespace

std::string example_json(const ScoredExample& example) {
  ResultJson json = {{"index", example.index}, {"place", example.place}};
  if (example.bytes) {
    json["bytes"] = *example.bytes;
    json["tokens"] = example.answers[0].tokens;
    json["log_probability"] = example.answers[0].score.log_probability;
    return json_text(json);
  }
  json["truncated"] = example.truncated;
  if (example.label) json["label"] = *example.label;
  if (!example.group.empty()) json["group"] = example.group;
  for (const auto& [metric, value] : example.verdicts) {
    json[metric] = example.truths.empty() ? ResultJson(static_cast<int>(value)) : ResultJson(value);
  }
  if (!example.right_answers.empty()) {
    json["context"] = example.answers[0].text.context;
    json["generated"] = example.answers[0].text.continuation;
    json["answers"] = example.right_answers;
    return json_text(json);
  }
  for (const ScoredExample::Answer& answer : example.answers) {
    json["candidates"].push_back({{"context", answer.text.context},
                                  {"continuation", answer.text.continuation},
                                  {"tokens", answer.tokens},
                                  {"log_probability", answer.score.log_probability},
                                  {"greedy", answer.score.greedy}});
  }
  return json_text(json);
}

nlohmann::ordered_json model_json(const ScoredModel& model, int64_t seed) {
  return {{"model", model.name},
          {"step", model.step ? ResultJson(*model.step) : ResultJson()},
          {"seed", seed},
          {"weights_hash", model.weights_hash},
          {"tokenizer_hash", model.tokenizer_hash},
          {"context_length", model.context_length},
          {"precision", model.precision},
          {"triax_version", TRIAX_VERSION}};
}

std::string report_json(const ScoredModel& model, int64_t seed,
                        std::span<const EvalResult> results) {
  ResultJson json = model_json(model, seed);
  json["results"] = results_array(results);
  return json_text(json, 2) + "\n";
}

std::string results_json(std::span<const EvalResult> results) {
  return json_text(results_array(results));
}

std::map<std::string, double> results_by_name(std::span<const EvalResult> results) {
  std::map<std::string, double> values;
  for (const EvalResult& result : results) {
    const std::string shots = result.shots > 0 ? fmt::format("_{}_shot", result.shots) : "";
    for (const Metric& metric : result.metrics) {
      values[fmt::format("{}{}/{}", result.task, shots, metric.name)] = metric.value;
    }
  }
  return values;
}

std::string results_summary(std::span<const EvalResult> results) {
  std::string text;
  for (const EvalResult& result : results) {
    text.append(text.empty() ? "" : ", ").append(result.task);
    if (result.shots > 0) {
      text += fmt::format(" ({} shot{})", result.shots, result.shots == 1 ? "" : "s");
    }
    text += fmt::format(" {} {}", result.metrics[0].name, format_metric(result.metrics[0].value));
  }
  return text;
}

std::string results_table(std::span<const EvalResult> results) {
  std::vector<std::vector<std::string>> rows = {
      {"task", "metric", "value", "stderr", "shots", "examples", "truncated"}};
  std::vector<EvalResult> listed;
  for (const EvalResult& result : results) {
    listed.push_back(result);
    listed.insert(listed.end(), result.groups.begin(), result.groups.end());
  }
  for (const EvalResult& result : listed) {
    for (const Metric& metric : result.metrics) {
      const bool has_error = metric.standard_error && std::isfinite(*metric.standard_error);
      rows.push_back({result.task, metric.name, format_metric(metric.value),
                      has_error ? format_metric(*metric.standard_error) : "-",
                      format_count(result.shots), format_count(result.examples),
                      format_count(result.truncated)});
    }
  }
  return format_table(rows, 2);
}

}  // namespace triax::eval
