// A curation's recipe, checked and with its defaults filled in. docs/curation.md has the keys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"

namespace triax::corpus::curate {

struct Source {
  std::string name;
  std::vector<Path> paths;
  std::string text_field = "text";
  std::optional<std::string> separator;
};

using SourceSet = std::vector<bool>;  // by the source's place in the recipe

struct LanguageStage {
  SourceSet apply_to;
  std::vector<std::string> keep = {"en"};
};

struct QualityStage {
  SourceSet apply_to;
  double alpha = 3;

  std::optional<Path> model;  // or else one is trained
  std::optional<std::string> label;

  SourceSet positives;
  SourceSet negatives;
  int64_t examples = 50'000;  // of each class, at most
};

struct CleanStage {
  SourceSet apply_to;
  bool repair = true;
  // Documents under these numbers of characters are dropped.
  int64_t min_length = 0;
  int64_t min_foreign_length = 512;
  int64_t min_javascript_length = 256;
};

struct DedupStage {
  SourceSet apply_to;
  double threshold = 0.8;
  int64_t ngram = 5;
  int64_t bands = 32;  // 0 finds only exact copies
  int64_t rows = 0;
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
  int64_t common = 10;      // an n-gram that this many documents have is ignored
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
  std::vector<Source> sources;  // best first

  std::optional<LanguageStage> language;
  std::optional<QualityStage> quality;
  std::optional<CleanStage> clean;
  std::optional<DedupStage> dedup;
  std::optional<DecontaminateStage> decontaminate;

  bool trains_classifier() const { return quality && !quality->model; }
};

template <typename Stage>
bool applies(const std::optional<Stage>& stage, size_t source) {
  return stage && stage->apply_to[source];
}

const std::vector<std::string>& recipe_keys();

Recipe read_recipe(const Config& file);

// The chance that LSH offers a pair of this similarity as a candidate.
double chance_of_candidate(double similarity, int64_t bands, int64_t rows);

// A line "KEY = VALUE" for each setting that the output depends on.
std::string describe_settings(const Recipe& recipe);

}  // namespace triax::corpus::curate
