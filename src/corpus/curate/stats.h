// A curation's stats.json, and the table that the command prints from it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corpus/curate/recipe.h"
#include "corpus/curate/stage_stats.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

struct Totals {
  std::vector<Summary> sources;
  std::optional<ClassifierReport> classifier;  // if one was trained
  int64_t task_ngrams = 0;
  int64_t common_ngrams = 0;
  Path folder;  // that holds the sources' folders
};

// Also checks that the stages' counts add up.
std::string stats_json(const Recipe& recipe, Totals totals);

// Throws InputError if the file is not a curation's stats.
std::string describe_stats(const Path& file);

}  // namespace triax::corpus::curate
