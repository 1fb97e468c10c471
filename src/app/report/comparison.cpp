#include "app/report/comparison.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>
#include <set>

#include "app/report/run_log.h"
#include "app/report/sections.h"
#include "base/config_node.h"
#include "base/error.h"
#include "base/line_log.h"

namespace triax::app {
namespace {

using report::Json;

struct MeasuredScore {
  std::string task;
  std::string metric;
  double value = 0;
  double error = 0;
  std::string data;            // equal for scores of the same examples
  std::string tokenizer;       // if the metric depends on it
  std::vector<double> values;  // by example, if they were kept
  std::vector<double> sizes;
};

struct Contender {
  std::map<std::string, std::string> settings;
  std::vector<MeasuredScore> scores;
};

void flatten_settings(const ConfigNode& node, const std::string& key,
                      std::map<std::string, std::string>& settings) {
  const auto flatten = [&]<typename T>(const T& value) {
    if constexpr (std::same_as<T, ConfigNode::Table>) {
      for (const auto& [name, inner] : value)
        flatten_settings(*inner, fmt::format("{}{}{}", key, key.empty() ? "" : ".", name),
                         settings);
    } else if constexpr (std::same_as<T, ConfigNode::List>) {
      for (size_t i = 0; i < value.size(); ++i)
        flatten_settings(*value[i], fmt::format("{}.{}", key, i), settings);
    } else if constexpr (!std::same_as<T, std::monostate>) {
      settings[key] = fmt::to_string(value);
    }
  };
  std::visit(flatten, node.value);
}

void add_scores(const Json& result, const std::string& tokenizer, Contender& contender) {
  const std::string task = report::task_label(result);
  const std::string data = fmt::format("{} {} {}", result.value("data_hash", ""),
                                       result.at("examples").dump(), result.value("bytes", 0L));
  for (const std::string& metric : report::metrics_of(result)) {
    const bool counts_tokens = metric == "token_perplexity";
    contender.scores.push_back({task, metric, result[metric],
                                report::standard_error(result, metric), data,
                                counts_tokens ? tokenizer : ""});
  }
  for (const char* key : {"max_length", "chat", "shots_hash"}) {
    if (result.contains(key)) contender.settings[task + ": " + key] = result[key].dump();
  }
}

void add_examples(const Path& file, std::span<MeasuredScore> scores) {
  if (!exists(file)) return;
  const std::string text = read_text_file(file, int64_t{8} << 30);
  for (int64_t number = 1; const std::string_view line : finished_lines(text)) {
    const Json example = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!example.is_object())
      throw InputError("{}:{}: is not as triax eval wrote it", file.string(), number);
    for (MeasuredScore& score : scores) {
      if (example.contains(score.metric)) score.values.push_back(example[score.metric]);
      if (score.metric != "bits_per_byte") continue;
      score.values.push_back(-example.at("log_probability").get<double>() / std::numbers::ln2);
      score.sizes.push_back(example.at("bytes"));
    }
    ++number;
  }
}

void read_evaluation(const Path& folder, const Json& stored, Contender& contender) {
  for (const auto& [key, value] : stored.items()) {
    if (key != "results" && !value.is_null())
      contender.settings["eval." + key] =
          value.is_string() ? value.get<std::string>() : value.dump();
  }
  for (const Json& result : stored.at("results")) {
    const size_t first = contender.scores.size();
    add_scores(result, stored.value("tokenizer_hash", ""), contender);
    const int64_t shots = result.at("shots");
    const Path name =
        result.at("task").get<std::string>() + (shots > 0 ? fmt::format("-{}shot", shots) : "");
    const std::span own = std::span(contender.scores).subspan(first);
    add_examples(folder / name.filename().concat(".examples.jsonl"), own);
    for (MeasuredScore& score : own) {
      if (std::ssize(score.values) != result.at("examples")) score.values.clear();
    }
  }
}

void read_run(const Path& folder, bool takes_tasks, Contender& contender) {
  if (const Path file = folder / "config.toml"; exists(file)) {
    flatten_settings(*parse_toml(read_text_file(file), file), "", contender.settings);
    contender.settings.erase("output");
  }
  const report::LoggedRun run = report::read_logged_run(folder);
  if (!run.validation.empty()) {
    const auto [step, loss] = *run.validation.rbegin();
    contender.settings["validation: step"] = std::to_string(step);
    contender.scores.push_back({"validation", "loss", loss.value, 0,
                                fmt::to_string(fmt::join(run.validation_text, "\n"))});
  }
  if (!takes_tasks || run.results.empty()) return;
  contender.settings["evaluation: step"] = std::to_string(run.results.rbegin()->first);
  const auto tokenizer = run.validation_text.lower_bound("data.tokenizer ");
  for (const Json& result : Json::parse(run.results.rbegin()->second)) {
    add_scores(result, tokenizer == run.validation_text.end() ? folder.string() : *tokenizer,
               contender);
  }
}

Contender read_contender(const Path& folder) {
  const bool is_run = is_regular_file(folder / "metrics.jsonl");
  const bool is_evaluation = is_regular_file(folder / "results.json");
  if (!is_run && !is_evaluation) {
    throw InputError("{}: is neither a run's folder nor one that triax eval --output wrote",
                     folder.string());
  }
  Contender contender;
  if (is_run) read_run(folder, !is_evaluation, contender);
  if (!is_evaluation) return contender;
  report::with_json_file(folder / "results.json",
                         [&](const Json& stored) { read_evaluation(folder, stored, contender); });
  return contender;
}

void set_difference(const MeasuredScore& base, const MeasuredScore& own, Comparison::Row& row) {
  if (own.data != base.data) {
    row.note = "not compared: other data";
  } else if (own.tokenizer != base.tokenizer) {
    row.note = "not compared: other tokenizer";
  }
  if (!row.note.empty()) return;
  row.difference = own.value - base.value;
  if (!own.values.empty() && !base.values.empty()) {
    row.interval = paired_interval(base.values, own.values, own.sizes);
  } else if (own.error > 0 && base.error > 0) {
    row.interval = unpaired_interval(*row.difference, base.error, own.error);
    row.note = "not paired";
  }
}

void list_differences(const std::vector<Contender>& contenders, Comparison& comparison) {
  for (size_t i = 0; i < contenders.size(); ++i) {
    for (const auto& [key, value] : contenders[i].settings) {
      comparison.settings.try_emplace(key, contenders.size()).first->second[i] = value;
    }
  }
  std::erase_if(comparison.settings, [](const auto& setting) {
    return std::ranges::count(setting.second, setting.second[0]) == std::ssize(setting.second);
  });
}

}  // namespace

Comparison compare_folders(const std::vector<Path>& folders) {
  Comparison comparison;
  std::vector<Contender> contenders;
  for (const Path& folder : folders) {
    contenders.push_back(read_contender(folder));
    comparison.folders.push_back(folder);
  }
  list_differences(contenders, comparison);
  std::set<std::pair<std::string, std::string>> listed;
  for (size_t first = 0; first < contenders.size(); ++first) {
    for (const MeasuredScore& base : contenders[first].scores) {
      if (!listed.emplace(base.task, base.metric).second) continue;
      for (size_t i = first; i < contenders.size(); ++i) {
        const auto own =
            std::ranges::find_if(contenders[i].scores, [&](const MeasuredScore& score) {
              return score.task == base.task && score.metric == base.metric;
            });
        if (own == contenders[i].scores.end()) continue;
        comparison.rows.push_back({base.task, base.metric, comparison.folders[i], own->value});
        if (i > first) set_difference(base, *own, comparison.rows.back());
      }
    }
  }
  return comparison;
}

}  // namespace triax::app
