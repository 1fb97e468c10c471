// A resolved run as text: the run folder's config.toml, and what a resume compares.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "train/config/run_config.h"

namespace triax::train {

// The first line of every config.toml that triax writes.
inline constexpr std::string_view resolved_config_mark =
    "# Written by triax: this run's settings, with the defaults filled in.\n";

// A run file that gives the same run. `config` has its precision and micro-batch.
std::string resolved_config(const RunConfig& config);

// The settings that decide what a run computes, by key. Checkpoints store them, so a key that a
// later release adds must be left out while it has the value that older runs had.
using Recipe = std::map<std::string, std::string>;

// Files count by their content, not by their paths.
Recipe recipe_of(const RunConfig& config, const corpus::Dataset& dataset);

// In a recipe, the name of the model that the run began from, as seen from the run folder.
inline constexpr const char* source_key = "model.from";

// The keys of the [model] table that the stored model fixes.
Recipe shape_of(const model::ModelConfig& model);

struct Change {
  static constexpr const char* not_set = "not set";

  std::string key;
  std::string before;
  std::string after;

  // If so, the stored weights do not fit the new run, which has this recipe.
  bool alters_shape(const Recipe& recipe) const;
  bool alters_batches() const;
  // If so, a position in the blend means other samples than it did.
  bool alters_blend() const;
  // If so, some source has a new order, in which no position marks what was trained on.
  bool reorders_samples() const;
};

std::vector<Change> changes_between(const Recipe& before, const Recipe& after);

}  // namespace triax::train
