#include "corpus/curate/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/workspace.h"
#include "corpus/tasks/task.h"

namespace triax::corpus::curate {
namespace {

constexpr double longest_ngram = 64;

// clang-format off
// Of datatrove and Megatron's tools.
const std::vector<KeyAlias> recipe_aliases = {
    {"text_key", "sources.text_field"}, {"languages", "language.keep"}, {"n_grams", "dedup.ngram"},
    {"num_buckets", "dedup.bands"}, {"num_bands", "dedup.bands"},
    {"hashes_per_bucket", "dedup.rows"}, {"compression", "compress"},
    {"keep_labels", "quality.label"}, {"model_url", "quality.model"},
    {"max_ngram_size", "decontaminate.ngram"}, {"key_threshold", "decontaminate.common"}};
// clang-format on

// The most with which LSH offers 99% of the pairs at the threshold as candidates. More rows mean
// fewer false candidates; past 16 they only cost time.
int default_rows(const DedupStage& c) {
  int rows = 16;
  while (rows > 1 && 1 - std::pow(1 - std::pow(c.threshold, rows), c.bands) < 0.99) --rows;
  return rows;
}

VisitFields filter_fields(Filter& filter) {
  return [&filter](FieldVisitor& visit) {
    visit("apply_to", as_recorded(filter.apply_to));
    filter.fields(visit);
  };
}

// A stage's keys all get a line, also those that are not set or do not apply.
std::string describe_stage(std::string_view stage, const VisitFields& visit_fields) {
  struct Describer final : FieldVisitor {
    void visit(const Field& field) override {
      if (field.on_resume == OnResume::may_change) return;
      // A list of tables is written on several lines.
      text += fmt::format("{}.{} = {}\n", table, field.key, replace_all(field.write({}), "\n", ""));
    }
    std::string_view table;
    std::string text;
  } describer;
  describer.table = stage;
  visit_fields(describer);
  return describer.text;
}

std::string describe_keys(const std::string& prefix, const VisitFields& visit_fields) {
  std::string text;
  for (const Setting& setting : list_settings(visit_fields)) {
    if (setting.on_resume == OnResume::may_change) continue;
    text += fmt::format("{}{} = {}\n", prefix, setting.key, setting.value);
  }
  return text;
}

}  // namespace

void fields(FieldVisitor& visit, Source& c) {
  visit("name", c.name, required(), recorded_apart);
  visit("paths", c.paths, required(), recorded_apart);
  visit("text_field", c.text_field);
  visit("separator", c.separator, {.allows_empty_text = true});
}

void validate(const Config& table, Source& c) {
  if (!is_fit_name(c.name) || c.name.starts_with('.') ||
      std::ranges::count(output_files, c.name) > 0) {
    table["name"].refuse_value("cannot name a folder of the output; use a plain word");
  }
  if (c.separator.value_or("").find_first_of("\r\n") != std::string::npos) {
    table["separator"].refuse_value(R"(must be one line; use "" for blank lines)");
  }
}

void fields(FieldVisitor& visit, DedupStage& c) {
  const auto if_fuzzy = [&](const Rule& rule) {
    return c.fuzzy ? rule : only_if(false, "has no meaning with dedup.fuzzy = false; remove it");
  };
  visit("apply_to", as_recorded(c.apply_to));
  visit("fuzzy", c.fuzzy, {}, recorded_apart);  // as bands = 0
  visit("threshold", c.threshold, if_fuzzy(between(0.1, 1)));
  visit("ngram", c.ngram, if_fuzzy(between(1, longest_ngram)));
  visit("bands", c.bands, if_fuzzy(between(1, 256)));
  visit("rows", c.rows, if_fuzzy(between(1, 32).by_default(default_rows(c))));
  visit("whole_components", c.whole_components, if_fuzzy({}), recorded_unless(!c.whole_components));
  visit("against", c.against, {}, recorded_apart);
}

void validate(const Config&, DedupStage& c) {
  if (!c.fuzzy) c.bands = 0;
}

void fields(FieldVisitor& visit, TaskData& c) {
  visit("task", c.task, required());
  visit("data", c.data, required());
  visit("name", c.name);
}

void validate(const Config& table, TaskData& c) { c.task = read_task_key(table["task"]); }

void fields(FieldVisitor& visit, DecontaminateStage& c) {
  visit("apply_to", as_recorded(c.apply_to));
  visit("tasks", c.tasks, required(), recorded_apart);
  visit("ngram", c.ngram, between(1, longest_ngram));
  const auto ngram = static_cast<double>(c.ngram);
  visit("min_ngram", c.min_ngram, between(1, ngram).by_default(std::min(ngram, 8.0)));
  visit("common", c.common, at_least(2));
  visit("margin", c.margin, between(0, largest_count));
  visit("min_piece", c.min_piece, between(0, largest_count));
  visit("max_pieces", c.max_pieces, between(0, largest_count));
}

void fields(FieldVisitor& visit, Recipe& c) {
  visit("output", c.output, required(), OnResume::may_change);
  visit("seed", c.seed, between(0, 0x1p63));
  visit("memory", c.memory, byte_size(), OnResume::may_change);
  visit("part_size", c.part_size, byte_size());
  visit("compress", c.compress, one_of({"none", "zstd"}), recorded_apart);
  visit("strict", c.strict, {}, OnResume::may_change);
  visit("sources", c.sources, required(), recorded_apart);
  visit("dedup", c.dedup, {}, recorded_apart);
  visit("decontaminate", c.decontaminate, {}, recorded_apart);
}

void validate(const Config& file, Recipe& c) {
  if (c.part_size < 4096) file["part_size"].refuse_value(R"(must be at least "4 KiB")");
  std::set<std::string> names;
  for (const Config& table : file["sources"].list()) {
    if (names.insert(ascii_lowered(table["name"].text())).second) continue;
    table["name"].refuse_value("is the name of an earlier source; give each its own");
  }
  if (c.dedup) {
    // The slash sets these names apart from any source's.
    for (const Path& corpus : c.dedup->against) {
      const Path name = (corpus / "").lexically_normal().parent_path().filename();
      c.sources.push_back({.name = to_valid_utf8(name.string()) + "/",
                           .paths = {corpus},
                           .is_earlier_corpus = true});
    }
    SourceSet& set = c.dedup->apply_to = read_source_set(file[dedup_stage]["apply_to"], c);
    std::fill(set.begin() + static_cast<int64_t>(c.own_sources()), set.end(), true);
  }
  if (c.decontaminate) {
    c.decontaminate->apply_to = read_source_set(file[decontaminate_stage]["apply_to"], c);
  }
}

std::vector<Stage> Recipe::stages() const {
  std::vector<Stage> list = {{read_stage, SourceSet(sources.size(), true)}};
  for (const auto& filter : filters) list.push_back({filter->name(), filter->apply_to});
  if (dedup) list.push_back({dedup_stage, dedup->apply_to});
  if (decontaminate) list.push_back({decontaminate_stage, decontaminate->apply_to});
  return list;
}

std::vector<std::string> recipe_keys(const FilterTypes& filter_types) {
  Recipe recipe;
  return list_keys([&](FieldVisitor& visit) {
    fields(visit, recipe);
    for (const auto make : filter_types) {
      const std::unique_ptr<Filter> filter = make();
      visit(std::string(filter->name()), filter_fields(*filter));
    }
  });
}

Recipe read_recipe(const Config& file, const FilterTypes& filter_types) {
  file.allow_only(recipe_keys(filter_types), recipe_aliases);
  Recipe recipe{.file = file.file()};
  read_table(file, recipe);
  for (const auto make : filter_types) {
    std::unique_ptr<Filter> filter = make();
    const Config table = file[filter->name()];
    if (!table) continue;
    filter->apply_to = read_source_set(table["apply_to"], recipe);
    read_fields(table, filter_fields(*filter));
    filter->validate(table, recipe);
    recipe.filters.push_back(std::move(filter));
  }
  return recipe;
}

std::string describe_settings(Recipe recipe) {
  std::string text = describe_keys("", fields_of(recipe));
  text += fmt::format("compress = {}\n", recipe.compress);
  for (size_t number = 0; Source & source : recipe.sources) {
    if (source.is_earlier_corpus) break;
    text += fmt::format("source {} = {}\n", ++number, source.name);
    text += describe_keys(source.name + "'s ", fields_of(source));
  }
  for (const auto& filter : recipe.filters)
    text += describe_stage(filter->name(), filter_fields(*filter));
  if (recipe.dedup) text += describe_stage(dedup_stage, fields_of(*recipe.dedup));
  if (recipe.decontaminate)
    text += describe_stage(decontaminate_stage, fields_of(*recipe.decontaminate));
  return text;
}

SourceSet read_source_set(const Config& value, const Recipe& recipe) {
  SourceSet set(recipe.own_sources(), !value);
  set.resize(recipe.sources.size(), false);
  if (!value) return set;
  std::vector<std::string> names;
  names.reserve(set.size());
  for (size_t i = 0; i < recipe.own_sources(); ++i) names.push_back(recipe.sources[i].name);
  for (const Config& name : value.list()) {
    const auto found = std::ranges::find(names, name.text());
    if (found == names.end()) name.refuse_value("is not a source; use " + format_list(names, "or"));
    set[found - names.begin()] = true;
  }
  return set;
}

TomlText as_recorded(const SourceSet& set) { return {fmt::format("{:d}", fmt::join(set, ""))}; }

void require_library(bool is_there, const char* library, const Config& table, const char* remedy) {
  if (is_there) return;
  table.refuse(
      fmt::format("this needs {}, and triax was built without it; see docs/install.md, or {}",
                  library, remedy));
}

}  // namespace triax::corpus::curate
