// A curation's recipe, checked and with its defaults filled in. docs/curation.md has the keys.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"

namespace triax::corpus::curate {

class Filter;

// Defined in filter.h. Each filter's file instantiates it, so a filter needs no header.
template <typename Type>
std::unique_ptr<Filter> make_filter();

using FilterTypes = std::vector<std::unique_ptr<Filter> (*)()>;  // in the order in which they run

extern const FilterTypes built_in_filters;

struct Source {
  std::string name;
  std::vector<Path> paths;
  std::string text_field = "text";
  std::optional<std::string> separator;
  bool is_earlier_corpus = false;  // of dedup.against: it is read for its keys, and not written
};

using SourceSet = std::vector<bool>;  // by the source's place in the recipe

struct Stage {
  std::string_view name;
  SourceSet apply_to;
};

// Where the quality classifier comes from.
struct ClassifierSource {
  std::optional<Path> model;  // or else one is trained
  std::string label;          // of that model; guessed if empty

  SourceSet positives;
  SourceSet negatives;
  int64_t examples = 50'000;  // of each class, at most
};

struct DedupStage {
  SourceSet apply_to;
  bool fuzzy = true;
  double threshold = 0.8;
  int64_t ngram = 5;
  int64_t bands = 32;  // 0 finds only exact copies
  int64_t rows = 0;
  bool whole_components = false;  // also drop what matches only dropped documents
  std::vector<Path> against;
};

struct TaskData {
  std::string task;  // a built-in name or a task file
  std::string name;  // in the log; the task's own if empty
  std::vector<Path> data;
};

struct DecontaminateStage {
  SourceSet apply_to;
  std::vector<TaskData> tasks;
  int64_t ngram = 13;
  int64_t min_ngram = 8;
  int64_t common = 10;      // documents that make an n-gram a stock phrase
  int64_t margin = 200;     // characters
  int64_t min_piece = 200;  // characters; longer pieces are kept
  int64_t max_pieces = 10;
};

struct Recipe {
  Path file;
  Path output;
  int64_t seed = 1234;
  std::optional<int64_t> memory;  // bytes for each process
  int64_t part_size = int64_t{64} << 20;
  bool compress = false;
  bool strict = false;
  std::vector<Source> sources;  // best first, and then the earlier corpora

  std::vector<std::shared_ptr<Filter>> filters;
  std::vector<std::string> languages = {"en"};  // the wanted ones, which [language] sets
  std::optional<ClassifierSource> classifier;   // which [quality] sets
  std::optional<DedupStage> dedup;
  std::optional<DecontaminateStage> decontaminate;

  size_t own_sources() const { return sources.size() - (dedup ? dedup->against.size() : 0); }
  bool trains_classifier() const { return classifier && !classifier->model; }
  std::vector<Stage> stages() const;  // those that are on, in order
};

template <typename Settings>
bool applies(const std::optional<Settings>& stage, size_t source) {
  return stage && stage->apply_to[source];
}

void fields(FieldVisitor& visit, Source& c);
void fields(FieldVisitor& visit, DedupStage& c);
void fields(FieldVisitor& visit, TaskData& c);
void fields(FieldVisitor& visit, DecontaminateStage& c);
void fields(FieldVisitor& visit, Recipe& c);
void validate(const Config& table, Source& c);
void validate(const Config& table, DedupStage& c);
void validate(const Config& table, TaskData& c);
void validate(const Config& file, Recipe& c);

std::vector<std::string> recipe_keys(const FilterTypes& filter_types = built_in_filters);
Recipe read_recipe(const Config& file, const FilterTypes& filter_types = built_in_filters);

// A line "KEY = VALUE" for each setting that the output depends on. The output folder stores them,
// and a job resumes only if its own are the same.
std::string describe_settings(Recipe recipe);

// The rest is for declaring keys.
constexpr double largest_count = 1 << 30;

// For a key that must match, but is described in another form, such as a hash of its files.
constexpr OnResume recorded_apart = OnResume::may_change;

// For every key that is added to a stage. Folders from before it have no line for it, so the lack
// of a line stands for its default.
constexpr OnResume recorded_unless(bool has_default) {
  return has_default ? OnResume::may_change : OnResume::must_match;
}

// A list of sources' names, or all sources if it is absent. It is described as a digit for each.
SourceSet read_source_set(const Config& value, const Recipe& recipe);
TomlText as_recorded(const SourceSet& set);

void require_library(bool is_there, const char* library, const Config& table, const char* remedy);

}  // namespace triax::corpus::curate
