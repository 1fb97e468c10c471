#include "corpus/curate/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/curate/output_names.h"
#include "corpus/filters/language.h"
#include "corpus/filters/quality.h"
#include "corpus/tasks/task.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t longest_ngram = 64;
constexpr int64_t most_bands = 256;
constexpr int64_t most_rows = 32;

// clang-format off
// Of datatrove and Megatron's tools.
const std::vector<KeyAlias> recipe_aliases = {
    {"text_key", "sources.text_field"}, {"languages", "language.keep"}, {"n_grams", "dedup.ngram"},
    {"num_buckets", "dedup.bands"}, {"num_bands", "dedup.bands"},
    {"hashes_per_bucket", "dedup.rows"}, {"compression", "compress"},
    {"max_ngram_size", "decontaminate.ngram"}, {"key_threshold", "decontaminate.common"}};
// clang-format on

void read_count(const Config& value, int64_t& count, int64_t least, int64_t most = 1 << 30) {
  if (value) count = value.integer(least, most);
}

std::vector<Path> read_paths(const Config& value) {
  if (!value) value.path();  // refuses it as required
  std::vector<Path> paths;
  for (const Config& path : value.list()) paths.push_back(path.path());
  return paths;
}

Source read_source(const Config& table, const std::vector<Source>& earlier) {
  Source source{.name = table["name"].text(), .paths = read_paths(table["paths"])};
  if (!is_fit_name(source.name) || source.name.starts_with('.') ||
      std::ranges::count(output_files, source.name) > 0) {
    table["name"].refuse_value("cannot name a folder of the output; use a plain word");
  }
  const auto folded = [](const Source& named) { return ascii_lowered(named.name); };
  if (std::ranges::count(earlier, folded(source), folded) > 0) {
    table["name"].refuse_value("is the name of an earlier source; give each its own");
  }
  if (table["text_field"]) source.text_field = table["text_field"].text();
  if (table["separator"]) source.separator = table["separator"].text_or_empty();
  if (source.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
    table["separator"].refuse_value(R"(must be one line; use "" for blank lines)");
  }
  return source;
}

// All sources if the value is absent.
SourceSet read_source_set(const Config& value, const std::vector<Source>& sources) {
  SourceSet set(sources.size(), !value);
  if (!value) return set;
  std::vector<std::string> names;
  names.reserve(sources.size());
  for (const Source& source : sources) names.push_back(source.name);
  for (const Config& name : value.list()) {
    const auto found = std::ranges::find(names, name.text());
    if (found == names.end()) name.refuse_value("is not a source; use " + format_list(names, "or"));
    set[found - names.begin()] = true;
  }
  return set;
}

void require_library(bool is_there, const char* library, const Config& table, const char* remedy) {
  if (is_there) return;
  table.refuse(
      fmt::format("this needs {}, and triax was built without it; see docs/install.md, or {}",
                  library, remedy));
}

LanguageStage read_language(const Config& table, const std::vector<Source>& sources) {
  require_library(has_cld2(), "CLD2", table, "leave out [language]");
  LanguageStage stage{.apply_to = read_source_set(table["apply_to"], sources)};
  if (!table["keep"]) return stage;
  stage.keep.clear();
  for (const Config& code : table["keep"].list()) {
    stage.keep.push_back(ascii_lowered(code.text()));
    if (stage.keep.back() == unknown_language || is_language_code(stage.keep.back())) continue;
    code.refuse_value(R"(is not a language that CLD2 knows; use a code such as "en" or "zh")");
  }
  return stage;
}

void refuse_keys(const Config& table, const std::vector<std::string_view>& keys,
                 const std::string& reason) {
  for (const std::string_view key : keys) {
    if (table[key]) table[key].refuse_value("has no meaning " + reason + "; remove it");
  }
}

void read_classes(const Config& table, const std::vector<Source>& sources, QualityStage& stage) {
  if (!table["positives"]) {
    table.refuse(R"([quality] needs positives = ["SOURCE"] to train on, or model = "FILE.bin")");
  }
  stage.positives = read_source_set(table["positives"], sources);
  stage.negatives = stage.apply_to;
  if (table["negatives"]) stage.negatives = read_source_set(table["negatives"], sources);
  for (size_t source = 0; source < sources.size(); ++source) {
    if (!stage.positives[source] || !stage.negatives[source]) continue;
    if (table["negatives"]) table["negatives"].refuse_value("shares a source with positives");
    stage.negatives[source] = false;
  }
  if (std::ranges::count(stage.negatives, true) == 0) {
    table["positives"].refuse_value("leaves no source to train against; set quality.negatives");
  }
  read_count(table["examples"], stage.examples, 10, 1'000'000);
}

QualityStage read_quality(const Config& table, const std::vector<Source>& sources) {
  require_library(has_fasttext(), "fastText", table, "leave out [quality]");
  QualityStage stage{.apply_to = read_source_set(table["apply_to"], sources)};
  if (table["alpha"]) stage.alpha = table["alpha"].number(0);
  if (table["model"]) {
    refuse_keys(table, {"positives", "negatives", "examples"}, "beside quality.model");
    stage.model = table["model"].path();
    if (table["label"]) stage.label = table["label"].text();
  } else {
    refuse_keys(table, {"label"}, "without quality.model");
    read_classes(table, sources, stage);
  }
  return stage;
}

CleanStage read_clean(const Config& table, const std::vector<Source>& sources) {
  CleanStage stage{.apply_to = read_source_set(table["apply_to"], sources)};
  if (table["repair"]) stage.repair = table["repair"].boolean();
  read_count(table["min_length"], stage.min_length, 0);
  read_count(table["min_foreign_length"], stage.min_foreign_length, 0);
  read_count(table["min_javascript_length"], stage.min_javascript_length, 0);
  require_library(has_cld2() || stage.min_foreign_length == 0, "CLD2", table,
                  "set clean.min_foreign_length = 0");
  return stage;
}

DedupStage read_dedup(const Config& table, const std::vector<Source>& sources) {
  DedupStage stage{.apply_to = read_source_set(table["apply_to"], sources)};
  if (table["fuzzy"] && !table["fuzzy"].boolean()) {
    refuse_keys(table, {"threshold", "ngram", "bands", "rows"}, "with dedup.fuzzy = false");
    stage.bands = 0;
    return stage;
  }
  if (table["threshold"]) stage.threshold = table["threshold"].number(0.1, 1);
  read_count(table["ngram"], stage.ngram, 1, longest_ngram);
  read_count(table["bands"], stage.bands, 1, most_bands);
  // More rows mean fewer vain candidates; past 16 they only cost time.
  stage.rows = 16;
  while (stage.rows > 1 && chance_of_candidate(stage.threshold, stage.bands, stage.rows) < 0.99) {
    --stage.rows;
  }
  read_count(table["rows"], stage.rows, 1, most_rows);
  return stage;
}

TaskData read_task_data(const Config& table) {
  const Config task = table["task"];
  TaskData entry;
  if (names_task_file(task.text())) {
    entry.task = task.path();
  } else {
    std::vector<std::string> names = built_in_task_names();
    entry.task = names[task.choice(names)];
  }
  entry.data = read_paths(table["data"]);
  if (table["name"]) entry.name = table["name"].text();
  return entry;
}

DecontaminateStage read_decontaminate(const Config& table, const std::vector<Source>& sources) {
  DecontaminateStage stage{.apply_to = read_source_set(table["apply_to"], sources)};
  for (const Config& task : table["tasks"].list()) stage.tasks.push_back(read_task_data(task));
  read_count(table["ngram"], stage.ngram, 1, longest_ngram);
  stage.min_ngram = std::min(stage.min_ngram, stage.ngram);
  read_count(table["min_ngram"], stage.min_ngram, 1, stage.ngram);
  read_count(table["common"], stage.common, 2, int64_t{1} << 60);
  read_count(table["margin"], stage.margin, 0);
  read_count(table["min_piece"], stage.min_piece, 0);
  read_count(table["max_pieces"], stage.max_pieces, 0);
  return stage;
}

// Each line of `settings` gets the stage's name before it.
std::string describe_stage(std::string_view stage, const SourceSet& apply_to,
                           const std::vector<std::string>& settings) {
  return fmt::format("{0}.apply_to = {1:d}\n{0}.{2}\n", stage, fmt::join(apply_to, ""),
                     fmt::join(settings, fmt::format("\n{}.", stage)));
}

template <typename T>
std::string setting(std::string_view key, const T& value) {
  return fmt::format("{} = {}", key, value);
}

}  // namespace

double chance_of_candidate(double similarity, int64_t bands, int64_t rows) {
  return 1 - std::pow(1 - std::pow(similarity, rows), bands);
}

const std::vector<std::string>& recipe_keys() {
  // clang-format off
  static const std::vector<std::string> keys = {
      "output", "seed", "memory", "part_size", "compress", "strict",
      "sources.name", "sources.paths", "sources.text_field", "sources.separator",
      "language.apply_to", "language.keep",
      "quality.apply_to", "quality.alpha", "quality.model", "quality.label", "quality.positives",
      "quality.negatives", "quality.examples",
      "clean.apply_to", "clean.repair", "clean.min_length", "clean.min_foreign_length",
      "clean.min_javascript_length",
      "dedup.apply_to", "dedup.fuzzy", "dedup.threshold", "dedup.ngram", "dedup.bands", "dedup.rows",
      "decontaminate.apply_to", "decontaminate.tasks.task", "decontaminate.tasks.data",
      "decontaminate.tasks.name", "decontaminate.ngram", "decontaminate.min_ngram",
      "decontaminate.common", "decontaminate.margin", "decontaminate.min_piece",
      "decontaminate.max_pieces"};
  // clang-format on
  return keys;
}

Recipe read_recipe(const Config& file) {
  file.allow_only(recipe_keys(), recipe_aliases);
  Recipe recipe{.file = file.file(), .output = file["output"].path()};
  read_count(file["seed"], recipe.seed, 0, std::numeric_limits<int64_t>::max());
  if (file["memory"]) recipe.memory = file["memory"].bytes();
  if (file["part_size"]) recipe.part_size = file["part_size"].bytes();
  if (recipe.part_size < 4096) file["part_size"].refuse_value(R"(must be at least "4 KiB")");
  if (file["compress"]) recipe.compress = file["compress"].choice({"none", "zstd"}) == 1;
  if (file["strict"]) recipe.strict = file["strict"].boolean();
  std::vector<Source>& sources = recipe.sources;
  for (const Config& table : file["sources"].list()) sources.push_back(read_source(table, sources));

  if (const Config table = file["language"]) recipe.language = read_language(table, sources);
  if (const Config table = file["quality"]) recipe.quality = read_quality(table, sources);
  if (const Config table = file["clean"]) recipe.clean = read_clean(table, sources);
  if (const Config table = file["dedup"]) recipe.dedup = read_dedup(table, sources);
  if (const Config table = file["decontaminate"]) {
    recipe.decontaminate = read_decontaminate(table, sources);
  }
  return recipe;
}

std::string describe_settings(const Recipe& recipe) {
  std::string text = fmt::format("seed = {}\npart_size = {}\ncompress = {}\n", recipe.seed,
                                 recipe.part_size, recipe.compress);
  for (size_t place = 0; const Source& source : recipe.sources) {
    text += fmt::format("source {0} = {1}\n{1}'s text_field = {2}\n", ++place, source.name,
                        toml_string(source.text_field));
    if (!source.separator) continue;
    text += fmt::format("{}'s separator = {}\n", source.name, toml_string(*source.separator));
  }
  if (const auto& stage = recipe.language) {
    text += describe_stage("language", stage->apply_to,
                           {fmt::format("keep = {}", fmt::join(stage->keep, " "))});
  }
  if (const auto& stage = recipe.quality) {
    text += describe_stage(
        "quality", stage->apply_to,
        {setting("alpha", stage->alpha), setting("label", toml_string(stage->label.value_or(""))),
         fmt::format("positives = {:d}", fmt::join(stage->positives, "")),
         fmt::format("negatives = {:d}", fmt::join(stage->negatives, "")),
         setting("examples", stage->examples)});
  }
  if (const auto& stage = recipe.clean) {
    text +=
        describe_stage("clean", stage->apply_to,
                       {setting("repair", stage->repair), setting("min_length", stage->min_length),
                        setting("min_foreign_length", stage->min_foreign_length),
                        setting("min_javascript_length", stage->min_javascript_length)});
  }
  if (const auto& stage = recipe.dedup) {
    text += describe_stage("dedup", stage->apply_to,
                           {setting("threshold", stage->threshold), setting("ngram", stage->ngram),
                            setting("bands", stage->bands), setting("rows", stage->rows)});
  }
  if (const auto& stage = recipe.decontaminate) {
    text += describe_stage(
        "decontaminate", stage->apply_to,
        {setting("ngram", stage->ngram), setting("min_ngram", stage->min_ngram),
         setting("common", stage->common), setting("margin", stage->margin),
         setting("min_piece", stage->min_piece), setting("max_pieces", stage->max_pieces)});
  }
  return text;
}

}  // namespace triax::corpus::curate
