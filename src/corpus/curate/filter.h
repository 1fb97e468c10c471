// A stage that judges or changes each document by itself. To add one, write NAME_filter.cpp as
// language_filter.cpp is written, and list it in filter_list.cpp.
#pragma once

#include <optional>
#include <string_view>

#include "corpus/curate/recipe.h"
#include "corpus/curate/stage_stats.h"

namespace triax::corpus {
class QualityModel;
}

namespace triax::corpus::curate {

struct FilterContext {
  const Recipe& recipe;
  const QualityModel* classifier;  // null until it is trained
  StageStats& stats;               // the filter's own, for tallies
};

class Filter {
 public:
  virtual ~Filter() = default;

  // Of its table in the recipe, and of its stage in stats.json and the report.
  virtual std::string_view name() const = 0;

  // Its keys, besides `apply_to`. A stopped job resumes only with the same values. A key that is
  // added later takes `recorded_unless`.
  virtual void fields(FieldVisitor& visit) = 0;

  // Runs after the keys are read. The recipe has its sources and the earlier filters by then.
  virtual void validate(const Config& /*table*/, Recipe& /*recipe*/) {}

  // Those that it reads. A stopped job resumes only if they have not changed.
  virtual std::vector<Path> files() const { return {}; }

  // Runs once on each rank, before any work. Gives the bytes of memory that it holds from then on.
  virtual int64_t load() { return 0; }

  // Takes out of an excerpt for the statistics what this filter keeps out of the corpus.
  virtual void redact(std::string& /*excerpt*/) const {}

  // If so, this filter and the later ones wait for the pass that follows the classifier's training.
  virtual bool needs_classifier() const { return false; }

  // Gives the reason to drop the document, if any. Many threads call it at once.
  virtual std::optional<Reason> apply(Document& document, const FilterContext& context) const = 0;

  SourceSet apply_to;
};

template <typename Type>
std::unique_ptr<Filter> make_filter() {
  return std::make_unique<Type>();
}

}  // namespace triax::corpus::curate
