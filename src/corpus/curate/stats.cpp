#include "corpus/curate/stats.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/workspace.h"
#include "corpus/records/listed_files.h"

namespace triax::corpus::curate {
namespace {

using Json = nlohmann::ordered_json;

constexpr int stats_format_version = 1;

Json example_json(Excerpt example, const Recipe& recipe) {
  for (const auto& filter : recipe.filters) filter->redact(example.excerpt);
  const Json id = Json::parse(example.id, nullptr, /*allow_exceptions=*/false);
  return {{"id", id.is_string() ? id : Json(example.id)}, {"excerpt", example.excerpt}};
}

Json measure_json(const Measure& measure, const Recipe& recipe) {
  std::vector<int64_t> counts(measure.counts.begin(), measure.counts.end());
  while (counts.back() == 0) counts.pop_back();
  const auto samples_json = [&](const std::vector<Measure::Sample>& samples) {
    Json list = Json::array();
    for (const auto& [value, document] : samples) {
      list.emplace_back(example_json(document, recipe))["value"] = value;
    }
    return list;
  };
  return {{"threshold", measure.threshold},
          {"drops", measure.drops_above ? "above" : "below"},
          {"bin_width", measure.threshold / Measure::bins_below_threshold},
          {"counts", counts},
          {"passed", samples_json(measure.passed)},
          {"failed", samples_json(measure.failed)}};
}

Json stage_json(const StageStats& stats, const Recipe& recipe) {
  Json json = {{"in", stats.in},
               {"kept", stats.kept},
               {"dropped", stats.in - stats.kept},
               {"reasons", stats.reasons}};
  for (const auto& [name, tally] : stats.tallies) json[name] = tally;
  json["examples"] = Json::object();
  for (const auto& [reason, examples] : stats.examples) {
    for (const auto& example : examples)
      json["examples"][reason].push_back(example_json(example, recipe));
  }
  for (const auto& [rule, measure] : stats.measures)
    json["measures"][rule] = measure_json(measure, recipe);
  return json;
}

void check_counts(const Recipe& recipe, size_t source, Summary summary) {
  int64_t passed = summary.stages[read_stage].in;
  for (const Stage& stage : recipe.stages()) {
    if (!stage.apply_to[source]) continue;
    const StageStats& stats = summary.stages[stage.name];
    ensure(stats.in == passed, "a stage gets the documents that the one before it kept");
    passed = stats.kept;
  }
  passed += summary.stages[decontaminate_stage].tallies["changes"]["extra_pieces"];
  ensure(summary.documents == passed, "the documents that were kept are written");
}

std::string describe_reasons(const Json& reasons) {
  std::string text;
  for (const auto& [reason, count] : reasons.items()) {
    text += fmt::format("{}{} {}", text.empty() ? "  " : ", ", format_count(count),
                        replace_all(reason, "_", " "));
  }
  return text;
}

std::string describe_stages(const Json& stats) {
  size_t width = std::string_view("source").size();
  for (const auto& [name, source] : stats.at("sources").items()) {
    width = std::max(width, name.size());
  }
  size_t stage_width = decontaminate_stage.size();
  for (const auto& [name, stage] : stats.at("stages").items())
    stage_width = std::max(stage_width, name.size());
  const auto row = [&](std::string_view source, std::string_view stage, std::string_view in,
                       std::string_view kept, std::string_view dropped) {
    return fmt::format("{:{}}  {:{}} {:>13} {:>13}{}\n", source, width, stage, stage_width, in,
                       kept, dropped);
  };
  std::string notes;
  std::string table = row("source", "stage", "in", "kept", "  dropped");
  for (const auto& [name, source] : stats.at("sources").items()) {
    for (const auto& [stage, by_source] : stats.at("stages").items()) {
      if (!by_source.contains(name)) continue;
      const Json& counts = by_source[name];
      table += row(stage == "read" ? name : "", stage, format_count(counts.at("in")),
                   format_count(counts.at("kept")), describe_reasons(counts.at("reasons")));
      const Json unjudged = counts.value(std::string(unjudged_tally), Json::object());
      for (const auto& [cause, count] : unjudged.items()) {
        notes += fmt::format("note: [{}] kept {} documents of {} {}, which it cannot judge\n",
                             stage, format_count(count), name, cause);
      }
    }
  }
  return table + notes;
}

}  // namespace

std::string stats_json(const Recipe& recipe, Totals totals) {
  Summary all;
  Json sources;
  for (size_t source = 0; const Summary& summary : totals.sources) {
    check_counts(recipe, source, summary);
    all.add(summary);
    const std::string& name = recipe.sources[source++].name;
    sources[name] = {{"documents", summary.documents},
                     {"text_bytes", summary.text_bytes},
                     {"parts", part_sizes(totals.folder / name)}};
  }
  Json stats = {{"format_version", stats_format_version},
                {"documents", all.documents},
                {"text_bytes", all.text_bytes},
                {"sources", sources}};
  if (const auto& report = totals.classifier) {
    stats["classifier"] = {{"file", classifier_file},
                           {"trained_on", report->trained_on},
                           {"held_out", report->held_out},
                           {"accuracy", report->accuracy}};
  }
  if (recipe.decontaminate) {
    stats["task_ngrams"] = {{"indexed", totals.task_ngrams}, {"common", totals.common_ngrams}};
  }
  for (const Stage& stage : recipe.stages()) {
    for (size_t source = 0; source < totals.sources.size(); ++source) {
      if (!stage.apply_to[source]) continue;
      stats["stages"][std::string(stage.name)][recipe.sources[source].name] =
          stage_json(totals.sources[source].stages[stage.name], recipe);
    }
  }
  return stats.dump(2) + "\n";
}

std::string describe_stats(const Path& file) {
  try {
    const Json stats = Json::parse(read_text_file(file));
    std::string text = describe_stages(stats);
    if (stats.contains("classifier")) {
      const Json& classifier = stats["classifier"];
      text += fmt::format("classifier: {:.1f}% right on {} held-out documents\n",
                          100 * classifier.at("accuracy").get<double>(),
                          format_count(classifier.at("held_out")));
    }
    return text + fmt::format("{}: {} documents with {} of text\n", file.parent_path().string(),
                              format_count(stats.at("documents")),
                              format_bytes(stats.at("text_bytes")));
  } catch (const Json::exception&) {
    throw InputError("{}: is not as a curation writes it", file.string());
  }
}

}  // namespace triax::corpus::curate
